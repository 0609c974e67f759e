"""From copies between memrefs to DMA descriptors."""
