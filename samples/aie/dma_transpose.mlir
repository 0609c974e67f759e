// Transpose a 64x32 matrix with no core: the shim reads it column by column, and the memory tile
// sends the stream straight back.
aie.device(npu1_1col) {
  %shim = aie.tile(0, 0)
  %memory = aie.tile(0, 1)
  aie.objectfifo @in(%shim, {%memory}, 2 : i32) : !aie.objectfifo<memref<64xi32>>
  aie.objectfifo @out(%memory, {%shim}, 2 : i32) : !aie.objectfifo<memref<64xi32>>
  aie.objectfifo.link [@in] -> [@out]([] [])

  aie.runtime_sequence @transpose(%matrix: memref<64x32xi32>, %result: memref<32x64xi32>) {
    aiex.npu.dma_memcpy_nd(%matrix[0, 0, 0, 0][1, 1, 32, 64][0, 0, 1, 32]) {id = 0 : i64, metadata = @in} : memref<64x32xi32>
    aiex.npu.dma_memcpy_nd(%result[0, 0, 0, 0][1, 1, 1, 2048][0, 0, 0, 1]) {id = 1 : i64, metadata = @out} : memref<32x64xi32>
    aiex.npu.dma_wait {symbol = @out}
  }
}
