// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @complex_joins_its_parts
// CHECK-SAME:    %[[RE:[^:]+]]: tensor<?xf32>, %[[IM:[^:]+]]: tensor<1xf32>
// CHECK:       %[[Y:.+]] = linalg.generic
// CHECK-SAME:      affine_map<(d0) -> (d0)>
// CHECK-SAME:      affine_map<(d0) -> (0)>
// CHECK-SAME:      ins(%[[RE]], %[[IM]] :
// CHECK-NEXT:  ^bb0(%[[RE_I:[^:]+]]: f32, %[[IM_I:[^:]+]]: f32
// CHECK:         %[[NUMBER:.+]] = complex.create %[[RE_I]], %[[IM_I]] :
// CHECK:         linalg.yield %[[NUMBER]] :
// CHECK:       return %[[Y]] :
func.func @complex_joins_its_parts(
    %re: !torch.vtensor<[?],f32>, %im: !torch.vtensor<[1],f32>) -> !torch.vtensor<[?],complex<f32>> {
  %y = torch.aten.complex %re, %im
      : !torch.vtensor<[?],f32>, !torch.vtensor<[1],f32> -> !torch.vtensor<[?],complex<f32>>
  return %y : !torch.vtensor<[?],complex<f32>>
}

// -----

// CHECK-LABEL: func @conjugate_negates_the_imaginary_part
// CHECK-SAME:    %[[Z:[^:]+]]: tensor<4xcomplex<f32>>
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[Z]] :
// CHECK-NEXT:  ^bb0(%[[Z_I:[^:]+]]: complex<f32>
// CHECK:         %[[RE:.+]] = complex.re %[[Z_I]] :
// CHECK:         %[[IM:.+]] = complex.im %[[Z_I]] :
// CHECK:         %[[NEGATED:.+]] = arith.negf %[[IM]] : f32
// CHECK:         %[[NUMBER:.+]] = complex.create %[[RE]], %[[NEGATED]] :
// CHECK:         linalg.yield %[[NUMBER]] :
// CHECK:       return %[[Y]] :
func.func @conjugate_negates_the_imaginary_part(
    %z: !torch.vtensor<[4],complex<f32>>) -> !torch.vtensor<[4],complex<f32>> {
  %y = torch.operator "torch.aten._conj"(%z) : (!torch.vtensor<[4],complex<f32>>) -> !torch.vtensor<[4],complex<f32>>
  return %y : !torch.vtensor<[4],complex<f32>>
}

// -----

// CHECK-LABEL: func @conjugate_of_a_real_is_itself
// CHECK-SAME:    %[[X:[^:]+]]: tensor<4xf32>
// CHECK:       return %[[X]] :
func.func @conjugate_of_a_real_is_itself(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32> {
  %y = torch.operator "torch.aten._conj"(%x) : (!torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @imag_reads_the_second_part
// CHECK-SAME:    %[[Z:[^:]+]]: tensor<4xcomplex<f32>>
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[Z]] :
// CHECK-NEXT:  ^bb0(%[[Z_I:[^:]+]]: complex<f32>
// CHECK:         %[[IM:.+]] = complex.im %[[Z_I]] :
// CHECK:         linalg.yield %[[IM]] : f32
// CHECK:       return %[[Y]] :
func.func @imag_reads_the_second_part(%z: !torch.vtensor<[4],complex<f32>>) -> !torch.vtensor<[4],f32> {
  %y = torch.aten.imag %z : !torch.vtensor<[4],complex<f32>> -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @view_as_real_adds_an_axis_of_pairs
// CHECK-SAME:    %[[Z:[^:]+]]: tensor<?xcomplex<f32>>
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0 : i64
// CHECK:       %[[Y:.+]] = linalg.generic
// CHECK-SAME:      affine_map<(d0, d1) -> (d0)>
// CHECK-SAME:      ins(%[[Z]] : {{.*}}) outs({{.*}} : tensor<?x2xf32>)
// CHECK-NEXT:  ^bb0(%[[Z_I:[^:]+]]: complex<f32>
// CHECK:         %[[I:.+]] = linalg.index 1
// CHECK:         %[[CAST:.+]] = arith.index_cast %[[I]] :
// CHECK:         %[[FIRST:.+]] = arith.cmpi eq, %[[CAST]], %[[ZERO]] : i64
// CHECK:         %[[RE:.+]] = complex.re %[[Z_I]] :
// CHECK:         %[[IM:.+]] = complex.im %[[Z_I]] :
// CHECK:         %[[CHOSEN:.+]] = arith.select %[[FIRST]], %[[RE]], %[[IM]] : f32
// CHECK:         linalg.yield %[[CHOSEN]] : f32
// CHECK:       return %[[Y]] :
func.func @view_as_real_adds_an_axis_of_pairs(%z: !torch.vtensor<[?],complex<f32>>) -> !torch.vtensor<[?,2],f32> {
  %y = torch.aten.view_as_real %z : !torch.vtensor<[?],complex<f32>> -> !torch.vtensor<[?,2],f32>
  return %y : !torch.vtensor<[?,2],f32>
}

// -----

// CHECK-LABEL: func @view_as_complex_reads_pairs
// CHECK-SAME:    %[[X:[^:]+]]: tensor<4x2xf32>
// CHECK:       %[[FIRST:.+]] = tensor.extract_slice %[[X]][0, 0] [4, 1] [1, 1]
// CHECK:       %[[RE:.+]] = tensor.collapse_shape %[[FIRST]] {{\[}}[0, 1]]
// CHECK:       %[[SECOND:.+]] = tensor.extract_slice %[[X]][0, 1] [4, 1] [1, 1]
// CHECK:       %[[IM:.+]] = tensor.collapse_shape %[[SECOND]] {{\[}}[0, 1]]
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[RE]], %[[IM]] :
// CHECK-NEXT:  ^bb0(%[[RE_I:[^:]+]]: f32, %[[IM_I:[^:]+]]: f32
// CHECK:         %[[NUMBER:.+]] = complex.create %[[RE_I]], %[[IM_I]] :
// CHECK:         linalg.yield %[[NUMBER]] :
// CHECK:       return %[[Y]] :
func.func @view_as_complex_reads_pairs(%x: !torch.vtensor<[4,2],f32>) -> !torch.vtensor<[4],complex<f32>> {
  %y = torch.aten.view_as_complex %x : !torch.vtensor<[4,2],f32> -> !torch.vtensor<[4],complex<f32>>
  return %y : !torch.vtensor<[4],complex<f32>>
}

// -----

func.func @half_parts(%re: !torch.vtensor<[4],f16>, %im: !torch.vtensor<[4],f16>) {
  // expected-error @below {{parts are not supported}}
  %y = torch.aten.complex %re, %im
      : !torch.vtensor<[4],f16>, !torch.vtensor<[4],f16> -> !torch.vtensor<[4],complex<f32>>
  return
}

// -----

func.func @real_input_viewed_as_real(%x: !torch.vtensor<[4],f32>) {
  // expected-error @below {{the input must be complex}}
  %y = torch.aten.view_as_real %x : !torch.vtensor<[4],f32> -> !torch.vtensor<[4,2],f32>
  return
}

// -----

func.func @last_axis_that_is_no_pair(%x: !torch.vtensor<[4,3],f32>) {
  // expected-error @below {{the last axis must hold a real and an imaginary part}}
  %y = torch.aten.view_as_complex %x : !torch.vtensor<[4,3],f32> -> !torch.vtensor<[4],complex<f32>>
  return
}
