// RUN: torchlin-opt %s --convert-torch-to-linalg | FileCheck %s --check-prefix=KEPT
// RUN: torchlin-opt %s --convert-torch-to-linalg=allow-non-finites=false | FileCheck %s

// KEPT:      dense<[1.000000e+00, 0xFF800000]>
// CHECK-DAG: dense<[1.000000e+00, -3.40282347E+38]>
// CHECK-DAG: arith.constant 1.7976931348623157E+308 : f64
func.func @infinities_become_the_largest_finite_value() -> (!torch.vtensor<[2],f32>, !torch.float) {
  %tensor = torch.vtensor.literal(dense<[1.0, 0xFF800000]> : tensor<2xf32>) : !torch.vtensor<[2],f32>
  %number = torch.constant.float 0x7FF0000000000000
  return %tensor, %number : !torch.vtensor<[2],f32>, !torch.float
}
