// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false | FileCheck %s --check-prefix=NEUTRAL
// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --torchlin-expand-math | FileCheck %s
// RUN: torchlin-opt %s --convert-torch-to-linalg | FileCheck %s

// NEUTRAL-LABEL: func @sine_of_bf16
// NEUTRAL:       %[[WIDE:.+]] = arith.extf %{{.+}} : bf16 to f32
// NEUTRAL-NEXT:  %[[SINE:.+]] = math.sin %[[WIDE]] : f32
// NEUTRAL-NEXT:  %[[SHORT:.+]] = arith.truncf %[[SINE]] : f32 to bf16
// NEUTRAL-NEXT:  linalg.yield %[[SHORT]]
// CHECK-LABEL:   func @sine_of_bf16
// CHECK-NOT:     {{math.sin|arith.truncf}}
// CHECK:         arith.bitcast %{{.+}} : i16 to bf16
func.func @sine_of_bf16(%x: !torch.vtensor<[8],bf16>) -> !torch.vtensor<[8],bf16> {
  %y = torch.aten.sin %x : !torch.vtensor<[8],bf16> -> !torch.vtensor<[8],bf16>
  return %y : !torch.vtensor<[8],bf16>
}

// NEUTRAL-LABEL: func @remainder
// NEUTRAL:       arith.remf
// CHECK-LABEL:   func @remainder
// CHECK-NOT:     arith.remf
// CHECK:         scf.while
func.func @remainder(%x: !torch.vtensor<[8],f32>, %d: !torch.vtensor<[8],f32>) -> !torch.vtensor<[8],f32> {
  %y = torch.aten.fmod.Tensor %x, %d : !torch.vtensor<[8],f32>, !torch.vtensor<[8],f32> -> !torch.vtensor<[8],f32>
  return %y : !torch.vtensor<[8],f32>
}

// The bits of an f64 would keep IREE from demoting it to f32, which it does by default.
// NEUTRAL-LABEL: func @exp_of_f64
// NEUTRAL:       math.exp %{{.+}} : f64
// CHECK-LABEL:   func @exp_of_f64
// CHECK-NOT:     {{math.exp|f64 to i64|i64 to f64}}
// CHECK:         return
func.func @exp_of_f64(%x: !torch.vtensor<[8],f64>) -> !torch.vtensor<[8],f64> {
  %y = torch.aten.exp %x : !torch.vtensor<[8],f64> -> !torch.vtensor<[8],f64>
  return %y : !torch.vtensor<[8],f64>
}
