// Add a bias to each row of a 96x128 matrix. The tiles come in columns of three, so the core holds
// each piece of the bias for three tiles, and the host sends the bias just once.
!tile = memref<32x32xf32>
!piece = memref<32xf32>
#each = affine_map<(row, column) -> (row, column)>
#along = affine_map<(row, column) -> (column)>

aie.device(npu1_1col) {
  %shim = aie.tile(0, 0)
  %tile = aie.tile(0, 2)
  aie.objectfifo @in(%shim, {%tile}, 2 : i32) : !aie.objectfifo<!tile>
  aie.objectfifo @bias(%shim, {%tile}, 2 : i32) : !aie.objectfifo<!piece>
  aie.objectfifo @out(%tile, {%shim}, 2 : i32) : !aie.objectfifo<!tile>

  %core = aie.core(%tile) {
    %zero = arith.constant 0 : index
    %one = arith.constant 1 : index
    %three = arith.constant 3 : index
    %for_ever = arith.constant 4294967295 : index
    scf.for %column = %zero to %for_ever step %one {
      %pieces = aie.objectfifo.acquire @bias(Consume, 1) : !aie.objectfifosubview<!piece>
      %bias = aie.objectfifo.subview.access %pieces[0] : !aie.objectfifosubview<!piece> -> !piece
      scf.for %row = %zero to %three step %one {
        %ins = aie.objectfifo.acquire @in(Consume, 1) : !aie.objectfifosubview<!tile>
        %in = aie.objectfifo.subview.access %ins[0] : !aie.objectfifosubview<!tile> -> !tile
        %outs = aie.objectfifo.acquire @out(Produce, 1) : !aie.objectfifosubview<!tile>
        %out = aie.objectfifo.subview.access %outs[0] : !aie.objectfifosubview<!tile> -> !tile
        linalg.generic {indexing_maps = [#each, #along, #each], iterator_types = ["parallel", "parallel"]}
            ins(%in, %bias : !tile, !piece) outs(%out : !tile) {
        ^bb0(%x: f32, %b: f32, %unused: f32):
          %sum = arith.addf %x, %b : f32
          linalg.yield %sum : f32
        }
        aie.objectfifo.release @in(Consume, 1)
        aie.objectfifo.release @out(Produce, 1)
      }
      aie.objectfifo.release @bias(Consume, 1)
    }
    aie.end
  }

  aie.runtime_sequence @add_bias(%matrix: memref<96x128xf32>, %row: memref<128xf32>, %result: memref<96x128xf32>) {
    aiex.npu.dma_memcpy_nd(%matrix[0, 0, 0, 0][1, 4, 96, 32][0, 32, 128, 1]) {id = 0 : i64, metadata = @in} : memref<96x128xf32>
    aiex.npu.dma_memcpy_nd(%row[0, 0, 0, 0][1, 1, 1, 128][0, 0, 0, 1]) {id = 1 : i64, metadata = @bias} : memref<128xf32>
    aiex.npu.dma_memcpy_nd(%result[0, 0, 0, 0][1, 4, 96, 32][0, 32, 128, 1]) {id = 2 : i64, metadata = @out} : memref<96x128xf32>
    aiex.npu.dma_wait {symbol = @out}
  }
}
