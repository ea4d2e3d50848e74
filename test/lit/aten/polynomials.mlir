// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @legendre_follows_its_recurrence
// CHECK-SAME:    %[[X:[^:]+]]: tensor<?x4xf32>, %[[DEGREE:[^:]+]]: tensor<4xf32>
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 : f32
// CHECK-DAG:   %[[TWO:.+]] = arith.constant 2.000000e+00 : f32
// CHECK-DAG:   %[[ONE_I64:.+]] = arith.constant 1 : i64
// CHECK-DAG:   %[[ONE_F32:.+]] = arith.constant 1.000000e+00 : f32
// CHECK:       %[[Y:.+]] = linalg.generic
// CHECK-SAME:      affine_map<(d0, d1) -> (d0, d1)>
// CHECK-SAME:      affine_map<(d0, d1) -> (d1)>
// CHECK-SAME:      ins(%[[X]], %[[DEGREE]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32
// CHECK:         %[[LOOP:.+]]:{{[0-9]+}} = scf.while
// CHECK:         } do
// CHECK-NEXT:    ^bb0(%[[DEGREE2:[^:]+]]: i64, %[[P:[^:]+]]: f32, %[[Q:[^:]+]]: f32
// CHECK:           %[[NEXT_DEGREE:.+]] = arith.addi %[[DEGREE2]], %[[ONE_I64]] : i64
// CHECK:           %[[K:.+]] = arith.sitofp %[[DEGREE2]] : i64 to f32
// CHECK:           %[[TWICE:.+]] = arith.mulf %[[K]], %[[TWO]] : f32
// CHECK:           %[[ODD:.+]] = arith.addf %[[TWICE]], %[[ONE_F32]] : f32
// CHECK:           %[[FACTOR:.+]] = arith.mulf %[[ODD]], %[[X_I]] : f32
// CHECK:           %[[FIRST:.+]] = arith.mulf %[[FACTOR]], %[[Q]] : f32
// CHECK:           %[[SECOND:.+]] = arith.mulf %[[K]], %[[P]] : f32
// CHECK:           %[[DIFFERENCE:.+]] = arith.subf %[[FIRST]], %[[SECOND]] : f32
// CHECK:           %[[NEXT_K:.+]] = arith.addf %[[K]], %[[ONE_F32]] : f32
// CHECK:           %[[NEXT:.+]] = arith.divf %[[DIFFERENCE]], %[[NEXT_K]] : f32
// CHECK:           scf.yield %[[NEXT_DEGREE]], %[[Q]], %[[NEXT]] :
// CHECK:         %[[VALUE:.+]] = arith.select %{{.+}}, %[[ONE_F32]], %[[LOOP]]#2 : f32
// CHECK:         %[[CHOSEN:.+]] = arith.select %{{.+}}, %[[ZERO]], %[[VALUE]] : f32
// CHECK:         linalg.yield %[[CHOSEN]] : f32
// CHECK:       return %[[Y]] :
func.func @legendre_follows_its_recurrence(
    %x: !torch.vtensor<[?,4],f32>, %degree: !torch.vtensor<[4],f32>) -> !torch.vtensor<[?,4],f32> {
  %y = torch.operator "torch.aten.special_legendre_polynomial_p"(%x, %degree)
      : (!torch.vtensor<[?,4],f32>, !torch.vtensor<[4],f32>) -> !torch.vtensor<[?,4],f32>
  return %y : !torch.vtensor<[?,4],f32>
}

// -----

// CHECK-LABEL: func @hermite_is_nan_past_degree_128
// CHECK-SAME:    %[[X:[^:]+]]: tensor<4xf32>, %[[DEGREE:[^:]+]]: tensor<4xf32>
// CHECK-DAG:   %[[NAN:.+]] = arith.constant 0x7FC00000 : f32
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0 : i64
// CHECK-DAG:   %[[C128:.+]] = arith.constant 128 : i64
// CHECK-DAG:   %[[LOWEST:.+]] = arith.constant -9223372036854775808 : i64
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[X]], %[[DEGREE]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32, %[[DEGREE_I:[^:]+]]: f32
// CHECK:         %[[WHOLE:.+]] = arith.fptosi %[[DEGREE_I]] : f32 to i64
// CHECK:         %[[ORDER:.+]] = arith.select %{{.+}}, %[[WHOLE]], %[[LOWEST]] : i64
// CHECK:         %[[BEYOND:.+]] = arith.cmpi sgt, %[[ORDER]], %[[C128]] : i64
// CHECK:         %[[STEPS:.+]] = arith.select %[[BEYOND]], %[[ZERO]], %[[ORDER]] : i64
// CHECK:         scf.while
// CHECK:           arith.cmpi slt, %{{.+}}, %[[STEPS]] : i64
// CHECK:         } do
// CHECK-NEXT:    ^bb0(%[[STEP:[^:]+]]: i64, %[[P:[^:]+]]: f32, %[[Q:[^:]+]]: f32
// CHECK:           %[[K:.+]] = arith.sitofp %[[STEP]] : i64 to f32
// CHECK:           %[[FIRST:.+]] = arith.mulf %[[X_I]], %[[Q]] : f32
// CHECK:           %[[SECOND:.+]] = arith.mulf %[[K]], %[[P]] : f32
// CHECK:           %[[DIFFERENCE:.+]] = arith.subf %[[FIRST]], %[[SECOND]] : f32
// CHECK:           scf.yield %{{.+}}, %[[Q]], %[[DIFFERENCE]] :
// CHECK:         %[[CHOSEN:.+]] = arith.select %[[BEYOND]], %[[NAN]], %{{.+}} : f32
// CHECK:         linalg.yield %[[CHOSEN]] : f32
// CHECK:       return %[[Y]] :
func.func @hermite_is_nan_past_degree_128(
    %x: !torch.vtensor<[4],f32>, %degree: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32> {
  %y = torch.operator "torch.aten.special_hermite_polynomial_he"(%x, %degree)
      : (!torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}
