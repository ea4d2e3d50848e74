// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @special_functions_are_computed_in_f64
// CHECK-SAME:    %[[X:[^:]+]]: tensor<?xf32>
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1.000000e+00 : f64
// CHECK-DAG:   %[[INF:.+]] = arith.constant 0x7FF0000000000000 : f64
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 : f64
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32
// CHECK:         %[[WIDE:.+]] = arith.extf %[[X_I]] : f32 to f64
// CHECK:         %[[AT_ZERO:.+]] = arith.cmpf oeq, %[[WIDE]], %[[ZERO]] : f64
// CHECK:         %[[ABS:.+]] = math.absf %[[WIDE]] : f64
// CHECK:         %[[INFINITE:.+]] = arith.cmpf oeq, %[[ABS]], %[[INF]] : f64
// CHECK:         %[[RATIO:.+]] = arith.divf %{{.+}}, %[[WIDE]] : f64
// CHECK:         %[[FAR:.+]] = arith.select %[[INFINITE]], %[[ZERO]], %[[RATIO]] : f64
// CHECK:         %[[CHOSEN:.+]] = arith.select %[[AT_ZERO]], %[[ONE]], %[[FAR]] : f64
// CHECK:         %[[NARROW:.+]] = arith.truncf %[[CHOSEN]] : f64 to f32
// CHECK:         linalg.yield %[[NARROW]] : f32
// CHECK:       return %[[Y]] :
func.func @special_functions_are_computed_in_f64(%x: !torch.vtensor<[?],f32>) -> !torch.vtensor<[?],f32> {
  %y = torch.operator "torch.aten.special_spherical_bessel_j0"(%x)
      : (!torch.vtensor<[?],f32>) -> !torch.vtensor<[?],f32>
  return %y : !torch.vtensor<[?],f32>
}

// -----

// CHECK-LABEL: func @integers_are_promoted_before_lgamma
// CHECK-SAME:    %[[X:[^:]+]]: tensor<4xi64>
// CHECK-DAG:   %[[INF:.+]] = arith.constant 0x7FF0000000000000 : f64
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1.000000e+00 : f64
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 : f64
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: i64
// CHECK:         %[[REAL:.+]] = arith.sitofp %[[X_I]] : i64 to f32
// CHECK:         %[[WIDE:.+]] = arith.extf %[[REAL]] : f32 to f64
// CHECK:         %[[NEGATIVE:.+]] = arith.cmpf olt, %[[WIDE]], %[[ZERO]] : f64
// CHECK:         %[[MIRRORED:.+]] = arith.subf %[[ONE]], %[[WIDE]] : f64
// CHECK:         arith.select %[[NEGATIVE]], %[[MIRRORED]], %[[WIDE]] : f64
// CHECK:         scf.while {{.*}} = %[[NEGATIVE]])
// CHECK:         %[[CHOSEN2:.+]] = arith.select %{{.+}}, %[[INF]], %{{.+}} : f64
// CHECK:         %[[NARROW:.+]] = arith.truncf %[[CHOSEN2]] : f64 to f32
// CHECK:         linalg.yield %[[NARROW]] : f32
// CHECK:       return %[[Y]] :
func.func @integers_are_promoted_before_lgamma(%x: !torch.vtensor<[4],si64>) -> !torch.vtensor<[4],f32> {
  %y = torch.operator "torch.aten.lgamma"(%x) : (!torch.vtensor<[4],si64>) -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @polygamma_runs_in_f64_and_rounds_once
// CHECK-SAME:    %[[X:[^:]+]]: tensor<4xf32>
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1.000000e+00 : f64
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 : f64
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32
// CHECK:         %[[WIDE:.+]] = arith.extf %[[X_I]] : f32 to f64
// CHECK:         %[[NEGATIVE:.+]] = arith.cmpf olt, %[[WIDE]], %[[ZERO]] : f64
// CHECK:         %[[MIRRORED:.+]] = arith.subf %[[ONE]], %[[WIDE]] : f64
// CHECK:         arith.select %[[NEGATIVE]], %[[MIRRORED]], %[[WIDE]] : f64
// CHECK:         %[[VALUE:.+]] = arith.select %[[NEGATIVE]], %{{.+}} : f64
// CHECK:         %[[NARROW:.+]] = arith.truncf %[[VALUE]] : f64 to f32
// CHECK:         linalg.yield %[[NARROW]] : f32
// CHECK:       return %[[Y]] :
func.func @polygamma_runs_in_f64_and_rounds_once(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32> {
  %int1 = torch.constant.int 1
  %y = torch.operator "torch.aten.polygamma"(%int1, %x)
      : (!torch.int, !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

func.func @complex_argument(%z: !torch.vtensor<[4],complex<f32>>) {
  // expected-error @below {{this function is not defined for}}
  %y = torch.operator "torch.aten.lgamma"(%z) : (!torch.vtensor<[4],complex<f32>>) -> !torch.vtensor<[4],complex<f32>>
  return
}

// -----

func.func @negative_order(%x: !torch.vtensor<[4],f32>) {
  %int-1 = torch.constant.int -1
  // expected-error @below {{the order is negative}}
  %y = torch.operator "torch.aten.polygamma"(%int-1, %x)
      : (!torch.int, !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32>
  return
}
