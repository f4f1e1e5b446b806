"""A file whose name and text would mean something in a page, a message or a terminal."""

from gate.command import STRIDED, kernel, write

NAME = "<img src=x onerror=\"alert('x')\"> [bold]{0} #%.cu"
COMMENT = "// </script><script>alert(1)</script> */ \"'&amp; [red]x[/red] {{ 7 * 7 }} </template>"


def hostile_file():
    return write(NAME, kernel(f"{STRIDED} {COMMENT[:85]}\x1b[2J\u202e", COMMENT))
