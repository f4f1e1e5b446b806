"""What a kernel does to memory, worked out without running every thread."""
