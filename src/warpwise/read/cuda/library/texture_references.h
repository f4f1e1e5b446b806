// `texture<float, 2> image;`, which CUDA 12 removed. Only a file that needs it gets it, since the name is a common one.

template <class T, int Shape = 1, cudaTextureReadMode Mode = cudaReadModeElementType>
struct __attribute__((device_builtin_texture_type)) texture { cudaTextureObject_t __object; };
enum {
  cudaTextureType1D = 1, cudaTextureType2D, cudaTextureType3D, cudaTextureTypeCubemap = 0x0c,
  cudaTextureType1DLayered = 0xf1, cudaTextureType2DLayered, cudaTextureTypeCubemapLayered = 0xfc
};

template <class T, cudaTextureReadMode Mode> struct __texel { typedef T type; };
template <class T> struct __texel<T, cudaReadModeNormalizedFloat> { typedef float type; };
#define __normalized__(T) \
  template <> struct __texel<T##2, cudaReadModeNormalizedFloat> { typedef float2 type; }; \
  template <> struct __texel<T##4, cudaReadModeNormalizedFloat> { typedef float4 type; };
__normalized__(char) __normalized__(uchar) __normalized__(short) __normalized__(ushort)

template <class T> __device__ T tex1Dfetch(const texture<T>& from, int at) { return tex1Dfetch<T>(from.__object, at); }
template <class T> __device__ typename __texel<T, cudaReadModeNormalizedFloat>::type
__normalized_fetch(const texture<T, 1, cudaReadModeNormalizedFloat>&, int);
template <class T> __device__ auto tex1Dfetch(const texture<T, 1, cudaReadModeNormalizedFloat>& from, int at) {
  return __normalized_fetch(from, at);
}
#define __referenced_fetch__(name) template <class T, int Shape, cudaTextureReadMode Mode, class... Coordinates> \
  __device__ typename __texel<T, Mode>::type name(const texture<T, Shape, Mode>&, Coordinates...);
__referenced_fetch__(tex1D) __referenced_fetch__(tex2D) __referenced_fetch__(tex3D) __referenced_fetch__(texCubemap)
__referenced_fetch__(tex1DLayered) __referenced_fetch__(tex2DLayered)
