// Torch IR as other tools leave it, through the usual command line.
// RUN: torchlin-opt %s --split-input-file --verify-diagnostics --torch-onnx-to-torch-backend-pipeline --torch-backend-to-linalg-on-tensors-backend-pipeline -o %t
// RUN: FileCheck %s < %t
// RUN: not grep -E '[ !"]torch(_c)?\.|unrealized' %t

// Casts vanish.
// CHECK-LABEL: func @f(%arg0: tensor<2xf32>) -> tensor<2xf32>
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%arg0
// CHECK:       return %[[Y]]
func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> {
  %t = torch_c.from_builtin_tensor %x : tensor<2xf32> -> !torch.vtensor<[2],f32>
  %y = torch.aten.neg %t : !torch.vtensor<[2],f32> -> !torch.vtensor<[2],f32>
  %r = torch_c.to_builtin_tensor %y : !torch.vtensor<[2],f32> -> tensor<2xf32>
  return %r : tensor<2xf32>
}

// -----

// CHECK:       ml_program.global public @w
// CHECK:       %[[W:.+]] = ml_program.global_load_const @w
// CHECK:       linalg.generic {{.*}} ins(%arg0, %[[W]]
!t = !torch.vtensor<[2],f32>
ml_program.global public @w(#ml_program.extern<tensor<2xf32>>) : tensor<2xf32>
func.func @main(%x: !t) -> !t {
  %g = ml_program.global_load_const @w : tensor<2xf32>
  %w = torch_c.from_builtin_tensor %g : tensor<2xf32> -> !t
  %y = torch.aten.mul.Tensor %x, %w : !t, !t -> !t
  return %y : !t
}

// -----

// CHECK:       %[[R:.+]] = scf.if %arg1 -> (tensor<2xf32>)
// CHECK:           arith.negf
// CHECK:       } else {
// CHECK:       return %[[R]]
!t = !torch.vtensor<[2],f32>
func.func @main(%x: !t, %c: i1) -> !t {
  %r = scf.if %c -> !t {
    %y = torch.aten.neg %x : !t -> !t
    scf.yield %y : !t
  } else {
    scf.yield %x : !t
  }
  return %r : !t
}

// -----

// CHECK:       cf.cond_br %arg1, ^bb1, ^bb2(%arg0 : tensor<2xf32>)
// CHECK:       %[[Y:.+]] = linalg.generic
// CHECK:       cf.br ^bb2(%[[Y]] : tensor<2xf32>)
!t = !torch.vtensor<[2],f32>
func.func @main(%x: !t, %c: i1) -> !t {
  cf.cond_br %c, ^a, ^b(%x : !t)
^a:
  %y = torch.aten.neg %x : !t -> !t
  cf.br ^b(%y : !t)
^b(%r: !t):
  return %r : !t
}

// -----

// CHECK:       module @inner
// CHECK:       func @main(%arg0: tensor<2xf32>) -> tensor<2xf32>
// CHECK:         arith.negf
!t = !torch.vtensor<[2],f32>
module { module @inner {
func.func @main(%x: !t) -> !t {
  %y = torch.aten.neg %x : !t -> !t
  return %y : !t
}
} }

// -----

// CHECK:       func private @my_kernel(tensor<2xf32>) -> tensor<2xf32>
// CHECK:       %[[Y:.+]] = call @my_kernel(%arg0)
// CHECK:       return %[[Y]]
!t = !torch.vtensor<[2],f32>
func.func private @my_kernel(!t) -> !t
func.func @main(%x: !t) -> !t {
  %y = func.call @my_kernel(%x) : (!t) -> !t
  return %y : !t
}

// -----

// CHECK:       %[[W:.+]] = arith.constant dense_resource<__elided__> : tensor<64x64xf32>
// CHECK:       linalg.matmul ins(%arg0, %[[W]]
func.func @main(%x: !torch.vtensor<[2,64],f32>) -> !torch.vtensor<[2,64],f32> {
  %w = torch.vtensor.literal(dense_resource<__elided__> : tensor<64x64xf32>) : !torch.vtensor<[64,64],f32>
  %y = torch.aten.mm %x, %w : !torch.vtensor<[2,64],f32>, !torch.vtensor<[64,64],f32> -> !torch.vtensor<[2,64],f32>
  return %y : !torch.vtensor<[2,64],f32>
}

// -----

// CHECK:       func.func @main
// CHECK:         arith.negf
// CHECK:       func.func @decode
// CHECK:         math.exp
!t = !torch.vtensor<[2],f32>
func.func @main(%x: !t) -> !t {
  %y = torch.aten.neg %x : !t -> !t
  return %y : !t
}
func.func @decode(%x: !t) -> !t {
  %y = torch.aten.exp %x : !t -> !t
  return %y : !t
}

// -----

// CHECK:       linalg.pooling_nchw_sum {{.*}}strides = dense<2>
module {
  func.func @g(%arg0: !torch.vtensor<[1,2,8,8],f32>) -> !torch.vtensor<[1,2,4,4],f32> attributes {torch.onnx_meta.ir_version = 10 : si64, torch.onnx_meta.opset_version = 19 : si64, torch.onnx_meta.producer_name = "", torch.onnx_meta.producer_version = ""} {
    %none = torch.constant.none
    %0 = torch.operator "onnx.AveragePool"(%arg0) {torch.onnx.kernel_shape = [2 : si64, 2 : si64], torch.onnx.strides = [2 : si64, 2 : si64]} : (!torch.vtensor<[1,2,8,8],f32>) -> !torch.vtensor<[1,2,4,4],f32>
    return %0 : !torch.vtensor<[1,2,4,4],f32>
  }
}

// -----

// The importer dropped the domain of com.microsoft.QLinearAdd.
// CHECK:       func @g(%arg0: tensor<4xi8> {torchlin.dtype = "uint8"})
// CHECK:       math.roundeven
module {
  func.func @g(%arg0: !torch.vtensor<[4],ui8>) -> !torch.vtensor<[4],ui8> attributes {torch.onnx_meta.ir_version = 10 : si64, torch.onnx_meta.opset_version = 19 : si64, torch.onnx_meta.opset_versions = {com.microsoft = 1 : si64}, torch.onnx_meta.producer_name = "", torch.onnx_meta.producer_version = ""} {
    %0 = torch.operator "onnx.Constant"() {torch.onnx.value = dense<1.000000e-01> : tensor<f32>} : () -> !torch.vtensor<[],f32>
    %1 = torch.operator "onnx.Constant"() {torch.onnx.value = dense<3> : tensor<ui8>} : () -> !torch.vtensor<[],ui8>
    %none = torch.constant.none
    %2 = torch.operator "onnx.QLinearAdd"(%arg0, %0, %1, %arg0, %0, %1, %0, %1) : (!torch.vtensor<[4],ui8>, !torch.vtensor<[],f32>, !torch.vtensor<[],ui8>, !torch.vtensor<[4],ui8>, !torch.vtensor<[],f32>, !torch.vtensor<[],ui8>, !torch.vtensor<[],f32>, !torch.vtensor<[],ui8>) -> !torch.vtensor<[4],ui8>
    return %2 : !torch.vtensor<[4],ui8>
  }
}

// -----

// An elided weight gets the signless type.
// CHECK-LABEL: func @elided_integers
// CHECK:       arith.constant dense_resource<__elided__{{.*}}> : tensor<3xi64>
func.func @elided_integers() -> !torch.vtensor<[3],si64> {
  %w = torch.vtensor.literal(dense_resource<__elided__> : tensor<3xsi64>) : !torch.vtensor<[3],si64>
  return %w : !torch.vtensor<[3],si64>
}

// -----

// A sign in a builtin type is dropped only inside.
// CHECK-LABEL: func @unsigned(%arg0: tensor<2xui8>) -> tensor<2xui8>
// CHECK:       %[[X:.+]] = tensor.bitcast %arg0 : tensor<2xui8> to tensor<2xi8>
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[X]]
// CHECK:       tensor.bitcast %[[Y]] : tensor<2xi8> to tensor<2xui8>
!t = !torch.vtensor<[2],ui8>
func.func @unsigned(%x: tensor<2xui8>) -> tensor<2xui8> {
  %t = torch_c.from_builtin_tensor %x : tensor<2xui8> -> !t
  %y = torch.aten.bitwise_not %t : !t -> !t
  %r = torch_c.to_builtin_tensor %y : !t -> tensor<2xui8>
  return %r : tensor<2xui8>
}

// -----

// expected-error @below {{func.func: the type !torch.list<int> has no builtin form}}
func.func private @takes_a_list(!torch.list<int>)

// -----

func.func @unranked(%x: !torch.vtensor<[2],f32>, %c: i1) {
  %y = torch.tensor_static_info_cast %x : !torch.vtensor<[2],f32> to !torch.vtensor
  // expected-error @below {{arith.select: the type !torch.vtensor has no builtin form}}
  %r = arith.select %c, %y, %y : !torch.vtensor
  return
}

// -----

// expected-error @below {{nothing branches to one of its blocks}}
func.func @dead_block(%x: !torch.int) -> !torch.int {
  return %x : !torch.int
^dead:
  %y = torch.aten.neg.int %x : !torch.int -> !torch.int
  return %y : !torch.int
}

// -----

// expected-error @below {{Torch ops are converted only inside a func.func}}
%outside = torch.constant.int 1
