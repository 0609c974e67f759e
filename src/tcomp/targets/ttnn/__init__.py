"""What Tenstorrent's `ttnn` library takes."""
