"""The two host functions with which a launcher tests for a texture, and makes it."""

from __future__ import annotations

from warpwise.write.launcher.host import Host


class TextureHelpers:
    def __init__(self, host: Host) -> None:
        self._host, self.fits, self.make = host, host.declare("fits_texture"), host.declare("make_texture")

    def paragraphs(self) -> list[list[str]]:
        host, end = self._host, self._host.margin + "}"
        fits = host.lines(
            "int device = 0, alignment = 0, widest = 0;",
            "cudaGetDevice(&device);",
            "cudaDeviceGetAttribute(&alignment, cudaDevAttrTextureAlignment, device);",
            "cudaDeviceGetAttribute(&widest, cudaDevAttrMaxTexture1DLinearWidth, device);",
            "return texels > 0 && texels <= widest && alignment > 0 && (size_t)data % alignment == 0;",
        )
        make = host.lines(
            "cudaResourceDesc resource = {};",
            "resource.resType = cudaResourceTypeLinear;",
            "resource.res.linear.devPtr = (void*)data;",
            "resource.res.linear.desc = format;",
            "resource.res.linear.sizeInBytes = bytes;",
            "cudaTextureDesc reading = {};",
            "reading.readMode = cudaReadModeElementType;",
            "return cudaCreateTextureObject(texture, &resource, &reading, nullptr);",
        )
        made_from = ("cudaTextureObject_t* texture", "const void* data", "size_t bytes", "cudaChannelFormatDesc format")
        return [
            [*host.signature(f"static bool {self.fits}", ("const void* data", "long long texels")), *fits, end],
            [*host.signature(f"static cudaError_t {self.make}", made_from), *make, end],
        ]
