// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=avx512f,avx512bw,avx512vnni print-plan' --split-input-file | FileCheck %s

// Neither the scores nor the transposed keys are ever a tensor.
// CHECK-LABEL: // attention:
// CHECK-NEXT:  attention output_0:f32[2,?,32] <- input_0 prefill fma 6x64
// CHECK-NEXT:  weights:
func.func @attention(%q: !torch.vtensor<[2,?,32],f32>)
    -> !torch.vtensor<[2,?,32],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %t = torch.operator "onnx.Transpose"(%q) {torch.onnx.perm = [0 : si64, 2 : si64, 1 : si64]}
      : (!torch.vtensor<[2,?,32],f32>) -> !torch.vtensor<[2,32,?],f32>
  %s = torch.operator "onnx.MatMul"(%q, %t)
      : (!torch.vtensor<[2,?,32],f32>, !torch.vtensor<[2,32,?],f32>) -> !torch.vtensor<[2,?,?],f32>
  %p = torch.operator "onnx.Softmax"(%s)
      : (!torch.vtensor<[2,?,?],f32>) -> !torch.vtensor<[2,?,?],f32>
  %y = torch.operator "onnx.MatMul"(%p, %q)
      : (!torch.vtensor<[2,?,?],f32>, !torch.vtensor<[2,?,32],f32>) -> !torch.vtensor<[2,?,32],f32>
  return %y : !torch.vtensor<[2,?,32],f32>
}

// -----

// One query reads each key once for its group of heads, and a prompt passes over hidden keys.
// CHECK-LABEL: // decoder:
// CHECK:       attention {{.*}} fma 6x64 skips hidden keys
// CHECK-NEXT:  attention {{.*}} decode heads in 3s
// CHECK-NEXT:  attention {{.*}} joins blocks
func.func @decoder(%q: !torch.vtensor<[1,6,?,32],f32>, %kv: !torch.vtensor<[1,2,?,32],f32>)
    -> !torch.vtensor<[1,6,?,32],f32> attributes {torch.onnx_meta.opset_version = 23 : si64} {
  %y = torch.operator "onnx.Attention"(%q, %kv, %kv) {torch.onnx.is_causal = 1 : si64}
      : (!torch.vtensor<[1,6,?,32],f32>, !torch.vtensor<[1,2,?,32],f32>, !torch.vtensor<[1,2,?,32],f32>)
      -> !torch.vtensor<[1,6,?,32],f32>
  return %y : !torch.vtensor<[1,6,?,32],f32>
}

// -----

// A block mask says which blocks to pass over.
// CHECK-LABEL: // flex:
// CHECK-NEXT:  attention output_0:f32[2,256,16] {{.*}} prefill fma 6x64 skips hidden blocks
// CHECK-NEXT:  weights:
!x = !torch.vtensor<[1,2,256,16],f32>
!row = !torch.vtensor<[1,2,256],f32>
!scores = !torch.vtensor<[1,2,256,256],f32>
!verdicts = !torch.vtensor<[1,2,256,256],i1>
!table = !torch.vtensor<[1,1,2,2],si32>
func.func @flex(%x: !x, %table: !table) -> !x {
  %zero = torch.constant.int 0
  %side = torch.constant.int 128
  %size = torch.prim.ListConstruct %side, %side : (!torch.int, !torch.int) -> !torch.list<int>
  %y:3 = torch.operator "torch.higher_order.flex_attention"(%x, %x, %x, %table, %size)
      : (!x, !x, !x, !table, !torch.list<int>) -> (!x, !row, !row) {
  ^bb0(%dots: !scores):
    %scores = torch.aten.tanh %dots : !scores -> !scores
    %kept = torch.aten.gt.Scalar %dots, %zero : !scores, !torch.int -> !verdicts
    torch.operator_terminator %scores, %kept : !scores, !verdicts
  }
  return %y#0 : !x
}

// -----

// Heads of any size and type get the same kernels.
// CHECK-LABEL: // doubles:
// CHECK-NEXT:  attention output_0:f64[2,90,?], {{.*}} prefill fma.f64 6x32
// CHECK-NEXT:  weights:
!x = !torch.vtensor<[2,90,?],f64>
func.func @doubles(%x: !x) -> !x {
  %none = torch.constant.none
  %false = torch.constant.bool false
  %p = torch.constant.float 0.0
  %y = torch.aten.scaled_dot_product_attention %x, %x, %x, %none, %p, %false, %none, %false
      : !x, !x, !x, !torch.none, !torch.float, !torch.bool, !torch.none, !torch.bool -> !x
  return %y : !x
}
