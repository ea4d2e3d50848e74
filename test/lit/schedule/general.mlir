// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=avx2,fma print-plan' --split-input-file | FileCheck %s

// The plan says why an op has the general kernel.
// CHECK-LABEL: // complex_product:
// CHECK-NEXT:  general output_0:complex<f32>[?] <- input_0 no vector form for complex.mul
// CHECK-NEXT:  weights:
func.func @complex_product(%x: tensor<?xcomplex<f32>>) -> tensor<?xcomplex<f32>> {
  %y = linalg.map { complex.mul } ins(%x, %x : tensor<?xcomplex<f32>>, tensor<?xcomplex<f32>>)
      outs(%x : tensor<?xcomplex<f32>>)
  return %y : tensor<?xcomplex<f32>>
}

// -----

// Arithmetic on whole tensors, and a function of the math dialect, get a kernel too.
// CHECK-LABEL: // foreign_forms:
// CHECK-NEXT:  elementwise output_0:f32[4,8] <- input_0
// CHECK-NEXT:  weights:
func.func @foreign_forms(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %y = math.log %x : tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// -----

// The parts of complex numbers are vectors.
// CHECK-LABEL: // rotation:
// CHECK-NEXT:  view_as_real output_0:f32[64,2] <- {{.*}}mul
// CHECK-NEXT:  weights:
func.func @rotation(%x: !torch.vtensor<[64,2],f32>, %w: !torch.vtensor<[64],complex<f32>>) -> !torch.vtensor<[64,2],f32> {
  %z = torch.aten.view_as_complex %x : !torch.vtensor<[64,2],f32> -> !torch.vtensor<[64],complex<f32>>
  %p = torch.aten.mul.Tensor %z, %w : !torch.vtensor<[64],complex<f32>>, !torch.vtensor<[64],complex<f32>> -> !torch.vtensor<[64],complex<f32>>
  %y = torch.aten.view_as_real %p : !torch.vtensor<[64],complex<f32>> -> !torch.vtensor<[64,2],f32>
  return %y : !torch.vtensor<[64,2],f32>
}
