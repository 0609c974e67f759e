// RUN: tcomp opt %s --convert-ttir-to-linalg | filecheck %s

// The sum is kept in f32, and rounded once.
// CHECK-LABEL: @matmul
// CHECK:         %[[ZEROS:.+]] = linalg.fill {{.*}} -> tensor<2x4xf32>
// CHECK-NEXT:    %[[SUM:.+]] = linalg.matmul ins(%arg0, %arg1 : {{.*}}) outs(%[[ZEROS]] :
// CHECK:         %[[ROUNDED:.+]] = linalg.generic {{.*}} ins(%[[SUM]] :
// CHECK:           arith.truncf %{{.+}} : f32 to bf16
// CHECK:         return %[[ROUNDED]]
func.func @matmul(%a: tensor<2x8xbf16>, %b: tensor<8x4xbf16>) -> tensor<2x4xbf16> {
  %0 = "ttir.matmul"(%a, %b) : (tensor<2x8xbf16>, tensor<8x4xbf16>) -> tensor<2x4xbf16>
  return %0 : tensor<2x4xbf16>
}

// CHECK-LABEL: @elementwise
// CHECK:         %[[RESULT:.+]] = linalg.generic {{.*}}["parallel"]} ins(%arg0, %arg1 :
// CHECK-NEXT:    ^{{.+}}(%[[X:.+]]: f32, %[[Y:.+]]: f32, %{{.+}}: f32):
// CHECK-NEXT:      %[[DIFFERENCE:.+]] = arith.subf %[[X]], %[[Y]]
// CHECK-NEXT:      linalg.yield %[[DIFFERENCE]]
// CHECK:         return %[[RESULT]]
func.func @elementwise(%x: tensor<4xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "ttir.subtract"(%x, %y) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @reduction
// CHECK:         linalg.generic {{.*}}["parallel", "reduction"]} ins(%arg0 :
// CHECK:           arith.maximumf
func.func @reduction(%x: tensor<4x8xf32>) -> tensor<4xf32> {
  %0 = "ttir.max"(%x) <{dim_arg = [1 : i32], keep_dim = false}> : (tensor<4x8xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @movement
// CHECK-NEXT:    %[[ODD:.+]] = tensor.extract_slice %arg0[1] [2] [2] :
// CHECK-NEXT:    %[[JOINED:.+]] = tensor.concat dim(0) %[[ODD]], %arg0 :
// CHECK:         tensor.pad %[[JOINED]] low[1] high[0]
func.func @movement(%x: tensor<4xf32>) -> tensor<7xf32> {
  %0 = "ttir.slice_static"(%x) <{begins = [1 : i32], ends = [4 : i32], step = [2 : i32]}> : (tensor<4xf32>) -> tensor<2xf32>
  %1 = "ttir.concat"(%0, %x) <{dim = 0 : si32}> : (tensor<2xf32>, tensor<4xf32>) -> tensor<6xf32>
  %2 = "ttir.pad"(%1) <{padding = array<i32: 1, 0>, value = 0.0 : f32}> : (tensor<6xf32>) -> tensor<7xf32>
  return %2 : tensor<7xf32>
}

// CHECK-LABEL: @embedding
// CHECK:         linalg.generic {{.*}} ins(%arg0 :
// CHECK-DAG:       %[[COLUMN:.+]] = linalg.index 1
// CHECK-DAG:       arith.extui %{{.+}} : i32 to i64
// CHECK:           tensor.extract %arg1[%{{.+}}, %[[COLUMN]]]
func.func @embedding(%rows: tensor<3xui32>, %table: tensor<9x4xf32>) -> tensor<3x4xf32> {
  %0 = "ttir.embedding"(%rows, %table) : (tensor<3xui32>, tensor<9x4xf32>) -> tensor<3x4xf32>
  return %0 : tensor<3x4xf32>
}
