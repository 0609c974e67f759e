// Add 7 to a 16x64 matrix, in tiles of 8x16, on one core that works an element at a time.
aie.device(npu1_1col) {
  %shim = aie.tile(0, 0)
  %tile = aie.tile(0, 2)
  aie.objectfifo @in(%shim, {%tile}, 2 : i32) : !aie.objectfifo<memref<128xi32>>
  aie.objectfifo @out(%tile, {%shim}, 2 : i32) : !aie.objectfifo<memref<128xi32>>

  %core = aie.core(%tile) {
    %zero = arith.constant 0 : index
    %one = arith.constant 1 : index
    %size = arith.constant 128 : index
    %for_ever = arith.constant 9223372036854775807 : index
    %seven = arith.constant 7 : i32
    scf.for %turn = %zero to %for_ever step %one {
      %ins = aie.objectfifo.acquire @in(Consume, 1) : !aie.objectfifosubview<memref<128xi32>>
      %in = aie.objectfifo.subview.access %ins[0] : !aie.objectfifosubview<memref<128xi32>> -> memref<128xi32>
      %outs = aie.objectfifo.acquire @out(Produce, 1) : !aie.objectfifosubview<memref<128xi32>>
      %out = aie.objectfifo.subview.access %outs[0] : !aie.objectfifosubview<memref<128xi32>> -> memref<128xi32>
      scf.for %i = %zero to %size step %one {
        %x = memref.load %in[%i] : memref<128xi32>
        %sum = arith.addi %x, %seven : i32
        memref.store %sum, %out[%i] : memref<128xi32>
      }
      aie.objectfifo.release @in(Consume, 1)
      aie.objectfifo.release @out(Produce, 1)
    }
    aie.end
  }

  // The four dimensions are the rows of tiles, the tiles of a row, and a tile's rows and columns.
  aie.runtime_sequence @plus_seven(%matrix: memref<16x64xi32>, %result: memref<16x64xi32>) {
    aiex.npu.dma_memcpy_nd(%matrix[0, 0, 0, 0][2, 4, 8, 16][512, 16, 64, 1]) {id = 0 : i64, metadata = @in} : memref<16x64xi32>
    aiex.npu.dma_memcpy_nd(%result[0, 0, 0, 0][2, 4, 8, 16][512, 16, 64, 1]) {id = 1 : i64, metadata = @out} : memref<16x64xi32>
    aiex.npu.dma_wait {symbol = @out}
  }
}
