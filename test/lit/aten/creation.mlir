// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @zeros_is_a_constant
// CHECK:       %[[ZEROS:.+]] = arith.constant dense<0.000000e+00> : tensor<2x3xf32>
// CHECK:       return %[[ZEROS]] :
func.func @zeros_is_a_constant() -> !torch.vtensor<[2,3],f32> {
  %int2 = torch.constant.int 2
  %int3 = torch.constant.int 3
  %none = torch.constant.none
  %list_2_3 = torch.prim.ListConstruct %int2, %int3 : (!torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.zeros %list_2_3, %none, %none, %none, %none
      : !torch.list<int>, !torch.none, !torch.none, !torch.none, !torch.none -> !torch.vtensor<[2,3],f32>
  return %y : !torch.vtensor<[2,3],f32>
}

// -----

// CHECK-LABEL: func @run_time_size_is_checked
// CHECK-SAME:    %[[N:[^:]+]]: i64
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1.000000e+00 : f32
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0 : i64
// CHECK:       arith.index_cast %[[N]] :
// CHECK:       %[[TEST:.+]] = arith.cmpi sge, %[[N]], %[[ZERO]] : i64
// CHECK:       cf.assert %[[TEST]], "a size is negative"
// CHECK:       %[[FILLED:.+]] = linalg.fill ins(%[[ONE]] : {{.*}}) outs({{.*}} : tensor<?xf32>)
// CHECK:       return %[[FILLED]] :
func.func @run_time_size_is_checked(%n: !torch.int) -> !torch.vtensor<[?],f32> {
  %none = torch.constant.none
  %list_n = torch.prim.ListConstruct %n : (!torch.int) -> !torch.list<int>
  %y = torch.aten.ones %list_n, %none, %none, %none, %none
      : !torch.list<int>, !torch.none, !torch.none, !torch.none, !torch.none -> !torch.vtensor<[?],f32>
  return %y : !torch.vtensor<[?],f32>
}

// -----

// CHECK-LABEL: func @ones_like_takes_the_sizes_and_the_new_type
// CHECK-SAME:    %[[X:[^:]+]]: tensor<?x3xf32>
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1 : i64
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0 : index
// CHECK:       %[[ROWS:.+]] = tensor.dim %[[X]], %[[ZERO]] :
// CHECK:       %[[OUT:.+]] = tensor.empty(%[[ROWS]])
// CHECK:       %[[FILLED:.+]] = linalg.fill ins(%[[ONE]] : {{.*}}) outs(%[[OUT]] : tensor<?x3xi64>)
// CHECK:       return %[[FILLED]] :
func.func @ones_like_takes_the_sizes_and_the_new_type(%x: !torch.vtensor<[?,3],f32>) -> !torch.vtensor<[?,3],si64> {
  %int4 = torch.constant.int 4
  %none = torch.constant.none
  %y = torch.aten.ones_like %x, %int4, %none, %none, %none, %none
      : !torch.vtensor<[?,3],f32>, !torch.int, !torch.none, !torch.none, !torch.none, !torch.none
      -> !torch.vtensor<[?,3],si64>
  return %y : !torch.vtensor<[?,3],si64>
}

// -----

// CHECK-LABEL: func @new_zeros_ignores_the_shape_of_its_operand
// CHECK:       %[[ZEROS:.+]] = arith.constant dense<0.000000e+00> : tensor<5xf16>
// CHECK:       return %[[ZEROS]] :
func.func @new_zeros_ignores_the_shape_of_its_operand(%x: !torch.vtensor<[?],f16>) -> !torch.vtensor<[5],f16> {
  %int5 = torch.constant.int 5
  %none = torch.constant.none
  %list_5 = torch.prim.ListConstruct %int5 : (!torch.int) -> !torch.list<int>
  %y = torch.aten.new_zeros %x, %list_5, %none, %none, %none, %none
      : !torch.vtensor<[?],f16>, !torch.list<int>, !torch.none, !torch.none, !torch.none, !torch.none
      -> !torch.vtensor<[5],f16>
  return %y : !torch.vtensor<[5],f16>
}

// -----

// CHECK-LABEL: func @full_converts_a_run_time_number
// CHECK-SAME:    %[[VALUE:[^:]+]]: f64
// CHECK:         arith.truncf %[[VALUE]] : f64 to f32
// CHECK:       %[[Y:.+]] = tensor.from_elements %{{.+}} : tensor<4xf32>
// CHECK:       return %[[Y]] :
func.func @full_converts_a_run_time_number(%value: !torch.float) -> !torch.vtensor<[4],f32> {
  %int4 = torch.constant.int 4
  %none = torch.constant.none
  %list_4 = torch.prim.ListConstruct %int4 : (!torch.int) -> !torch.list<int>
  %y = torch.aten.full %list_4, %value, %none, %none, %none, %none
      : !torch.list<int>, !torch.float, !torch.none, !torch.none, !torch.none, !torch.none -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @full_like_truncates_to_integers
// CHECK-SAME:    %[[X:[^:]+]]: tensor<?xi64>
// CHECK-DAG:   %[[TWO:.+]] = arith.constant 2 : i64
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0 : index
// CHECK:       tensor.dim %[[X]], %[[ZERO]] :
// CHECK:       %[[FILLED:.+]] = linalg.fill ins(%[[TWO]] : {{.*}}) outs({{.*}} : tensor<?xi64>)
// CHECK:       return %[[FILLED]] :
func.func @full_like_truncates_to_integers(%x: !torch.vtensor<[?],si64>) -> !torch.vtensor<[?],si64> {
  %float2.5 = torch.constant.float 2.5
  %none = torch.constant.none
  %y = torch.aten.full_like %x, %float2.5, %none, %none, %none, %none, %none
      : !torch.vtensor<[?],si64>, !torch.float, !torch.none, !torch.none, !torch.none, !torch.none, !torch.none
      -> !torch.vtensor<[?],si64>
  return %y : !torch.vtensor<[?],si64>
}

// -----

// CHECK-LABEL: func @new_full_has_its_own_shape
// CHECK:       %[[SEVENS:.+]] = arith.constant dense<7.000000e+00> : tensor<2x3xf32>
// CHECK:       return %[[SEVENS]] :
func.func @new_full_has_its_own_shape(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[2,3],f32> {
  %int2 = torch.constant.int 2
  %int3 = torch.constant.int 3
  %int7 = torch.constant.int 7
  %none = torch.constant.none
  %list_2_3 = torch.prim.ListConstruct %int2, %int3 : (!torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.new_full %x, %list_2_3, %int7, %none, %none, %none, %none
      : !torch.vtensor<[4],f32>, !torch.list<int>, !torch.int, !torch.none, !torch.none, !torch.none, !torch.none
      -> !torch.vtensor<[2,3],f32>
  return %y : !torch.vtensor<[2,3],f32>
}

// -----

// CHECK-LABEL: func @number_becomes_a_tensor_of_rank_zero
// CHECK-SAME:    %[[N:[^:]+]]: i64
// CHECK:       %[[Y:.+]] = tensor.from_elements %[[N]] : tensor<i64>
// CHECK:       return %[[Y]] :
func.func @number_becomes_a_tensor_of_rank_zero(%n: !torch.int) -> !torch.vtensor<[],si64> {
  %y = torch.prim.NumToTensor.Scalar %n : !torch.int -> !torch.vtensor<[],si64>
  return %y : !torch.vtensor<[],si64>
}

// -----

// CHECK-LABEL: func @float_range_is_computed_in_f64
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1.000000e+00 : f64
// CHECK-DAG:   %[[HALF:.+]] = arith.constant 5.000000e-01 : f64
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<1998xf32>)
// CHECK:         %[[I:.+]] = linalg.index 0
// CHECK:         %[[CAST:.+]] = arith.index_cast %[[I]] :
// CHECK:         %[[REAL:.+]] = arith.sitofp %[[CAST]] : i64 to f64
// CHECK:         %[[PRODUCT:.+]] = arith.mulf %[[REAL]], %[[HALF]] : f64
// CHECK:         %[[SUM:.+]] = arith.addf %[[PRODUCT]], %[[ONE]] : f64
// CHECK:         %[[NARROW:.+]] = arith.truncf %[[SUM]] : f64 to f32
// CHECK:         linalg.yield %[[NARROW]] : f32
// CHECK:       return %[[Y]] :
func.func @float_range_is_computed_in_f64() -> !torch.vtensor<[1998],f32> {
  %float1.0 = torch.constant.float 1.0
  %float1000.0 = torch.constant.float 1000.0
  %float0.5 = torch.constant.float 0.5
  %none = torch.constant.none
  %y = torch.aten.arange.start_step %float1.0, %float1000.0, %float0.5, %none, %none, %none, %none
      : !torch.float, !torch.float, !torch.float, !torch.none, !torch.none, !torch.none, !torch.none
      -> !torch.vtensor<[1998],f32>
  return %y : !torch.vtensor<[1998],f32>
}

// -----

// CHECK-LABEL: func @range_counts_from_its_start
// CHECK-DAG:   %[[FIVE:.+]] = arith.constant 5 : index
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<2000xi64>)
// CHECK:         %[[I:.+]] = linalg.index 0
// CHECK:         %[[SUM:.+]] = arith.addi %[[I]], %[[FIVE]] : index
// CHECK:         %[[CAST:.+]] = arith.index_cast %[[SUM]] :
// CHECK:         linalg.yield %[[CAST]] : i64
// CHECK:       return %[[Y]] :
func.func @range_counts_from_its_start() -> !torch.vtensor<[2000],si64> {
  %int5 = torch.constant.int 5
  %int2005 = torch.constant.int 2005
  %none = torch.constant.none
  %y = torch.aten.arange.start %int5, %int2005, %none, %none, %none, %none
      : !torch.int, !torch.int, !torch.none, !torch.none, !torch.none, !torch.none -> !torch.vtensor<[2000],si64>
  return %y : !torch.vtensor<[2000],si64>
}

// -----

// CHECK-LABEL: func @range_to_a_size_has_that_size
// CHECK-SAME:    %[[X:[^:]+]]: tensor<?xf32>
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0 : index
// CHECK:       tensor.dim %[[X]], %[[ZERO]] :
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<?xi64>)
// CHECK:         %[[I:.+]] = linalg.index 0
// CHECK:         %[[CAST:.+]] = arith.index_cast %[[I]] :
// CHECK:         linalg.yield %[[CAST]] : i64
// CHECK:       return %[[Y]] :
func.func @range_to_a_size_has_that_size(%x: !torch.vtensor<[?],f32>) -> !torch.vtensor<[?],si64> {
  %int0 = torch.constant.int 0
  %none = torch.constant.none
  %n = torch.aten.size.int %x, %int0 : !torch.vtensor<[?],f32>, !torch.int -> !torch.int
  %y = torch.aten.arange %n, %none, %none, %none, %none
      : !torch.int, !torch.none, !torch.none, !torch.none, !torch.none -> !torch.vtensor<[?],si64>
  return %y : !torch.vtensor<[?],si64>
}

// -----

// CHECK-LABEL: func @iota_multiplies_the_index_by_its_step
// CHECK-DAG:   %[[FIVE:.+]] = arith.constant 5 : index
// CHECK-DAG:   %[[THREE:.+]] = arith.constant 3 : index
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<2000xi64>)
// CHECK:         %[[I:.+]] = linalg.index 0
// CHECK:         %[[PRODUCT:.+]] = arith.muli %[[I]], %[[THREE]] : index
// CHECK:         %[[SUM:.+]] = arith.addi %[[PRODUCT]], %[[FIVE]] : index
// CHECK:         %[[CAST:.+]] = arith.index_cast %[[SUM]] :
// CHECK:         linalg.yield %[[CAST]] : i64
// CHECK:       return %[[Y]] :
func.func @iota_multiplies_the_index_by_its_step() -> !torch.vtensor<[2000],si64> {
  %int2000 = torch.constant.int 2000
  %int5 = torch.constant.int 5
  %int3 = torch.constant.int 3
  %int4 = torch.constant.int 4
  %cpu = torch.constant.device "cpu"
  %false = torch.constant.bool false
  %y = torch.prims.iota %int2000, %int5, %int3, %int4, %cpu, %false
      : !torch.int, !torch.int, !torch.int, !torch.int, !torch.Device, !torch.bool -> !torch.vtensor<[2000],si64>
  return %y : !torch.vtensor<[2000],si64>
}

// -----

// CHECK-LABEL: func @eye_compares_row_and_column
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<40x50xf32>)
// CHECK:         %[[I:.+]] = linalg.index 0
// CHECK:         %[[J:.+]] = linalg.index 1
// CHECK:         %[[ROW:.+]] = arith.index_cast %[[I]] :
// CHECK:         %[[COLUMN:.+]] = arith.index_cast %[[J]] :
// CHECK:         %[[TEST:.+]] = arith.cmpi eq, %[[ROW]], %[[COLUMN]] : i64
// CHECK:         %[[REAL:.+]] = arith.uitofp %[[TEST]] : i1 to f32
// CHECK:         linalg.yield %[[REAL]] : f32
// CHECK:       return %[[Y]] :
func.func @eye_compares_row_and_column() -> !torch.vtensor<[40,50],f32> {
  %int40 = torch.constant.int 40
  %int50 = torch.constant.int 50
  %none = torch.constant.none
  %y = torch.aten.eye.m %int40, %int50, %none, %none, %none, %none
      : !torch.int, !torch.int, !torch.none, !torch.none, !torch.none, !torch.none -> !torch.vtensor<[40,50],f32>
  return %y : !torch.vtensor<[40,50],f32>
}

// -----

// CHECK-LABEL: func @square_eye_uses_its_size_twice
// CHECK-SAME:    %[[X:[^:]+]]: tensor<?xf32>
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0 : index
// CHECK:       tensor.dim %[[X]], %[[ZERO]] :
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<?x?xf32>)
// CHECK:         %[[I:.+]] = linalg.index 0
// CHECK:         %[[J:.+]] = linalg.index 1
// CHECK:         %[[ROW:.+]] = arith.index_cast %[[I]] :
// CHECK:         %[[COLUMN:.+]] = arith.index_cast %[[J]] :
// CHECK:         %[[TEST:.+]] = arith.cmpi eq, %[[ROW]], %[[COLUMN]] : i64
// CHECK:         %[[REAL:.+]] = arith.uitofp %[[TEST]] : i1 to f32
// CHECK:         linalg.yield %[[REAL]] : f32
// CHECK:       return %[[Y]] :
func.func @square_eye_uses_its_size_twice(%x: !torch.vtensor<[?],f32>) -> !torch.vtensor<[?,?],f32> {
  %int0 = torch.constant.int 0
  %none = torch.constant.none
  %n = torch.aten.size.int %x, %int0 : !torch.vtensor<[?],f32>, !torch.int -> !torch.int
  %y = torch.aten.eye %n, %none, %none, %none, %none
      : !torch.int, !torch.none, !torch.none, !torch.none, !torch.none -> !torch.vtensor<[?,?],f32>
  return %y : !torch.vtensor<[?,?],f32>
}

// -----

// CHECK-LABEL: func @linspace_steps_from_the_nearer_end
// CHECK-DAG:   %[[SIX:.+]] = arith.constant 6.000000e+00 : f32
// CHECK-DAG:   %[[TWO:.+]] = arith.constant 2.000000e+00 : f32
// CHECK-DAG:   %[[STEP:.+]] = arith.constant 2.000000e-03 : f32
// CHECK-DAG:   %[[C1000:.+]] = arith.constant 1000 : i64
// CHECK-DAG:   %[[C2000:.+]] = arith.constant 2000 : index
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<2001xf32>)
// CHECK:         %[[I:.+]] = linalg.index 0
// CHECK:         %[[POSITION:.+]] = arith.index_cast %[[I]] :
// CHECK:         %[[DONE:.+]] = arith.sitofp %[[POSITION]] : i64 to f32
// CHECK:         %[[REST:.+]] = arith.subi %[[C2000]], %[[I]] : index
// CHECK:         %[[CAST:.+]] = arith.index_cast %[[REST]] :
// CHECK:         %[[LEFT:.+]] = arith.sitofp %[[CAST]] : i64 to f32
// CHECK:         %[[FIRST_HALF:.+]] = arith.cmpi slt, %[[POSITION]], %[[C1000]] : i64
// CHECK:         %[[RISE:.+]] = arith.mulf %[[DONE]], %[[STEP]] : f32
// CHECK:         %[[FROM_START:.+]] = arith.addf %[[RISE]], %[[TWO]] : f32
// CHECK:         %[[FALL:.+]] = arith.mulf %[[LEFT]], %[[STEP]] : f32
// CHECK:         %[[FROM_END:.+]] = arith.subf %[[SIX]], %[[FALL]] : f32
// CHECK:         %[[CHOSEN:.+]] = arith.select %[[FIRST_HALF]], %[[FROM_START]], %[[FROM_END]] : f32
// CHECK:         linalg.yield %[[CHOSEN]] : f32
// CHECK:       return %[[Y]] :
func.func @linspace_steps_from_the_nearer_end() -> !torch.vtensor<[2001],f32> {
  %float2.0 = torch.constant.float 2.0
  %float6.0 = torch.constant.float 6.0
  %int2001 = torch.constant.int 2001
  %none = torch.constant.none
  %y = torch.aten.linspace %float2.0, %float6.0, %int2001, %none, %none, %none, %none
      : !torch.float, !torch.float, !torch.int, !torch.none, !torch.none, !torch.none, !torch.none
      -> !torch.vtensor<[2001],f32>
  return %y : !torch.vtensor<[2001],f32>
}

// -----

// CHECK-LABEL: func @logspace_raises_the_base
// CHECK:       %[[EXPONENTS:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<2001xf32>)
// CHECK:         %[[CHOSEN:.+]] = arith.select
// CHECK:         linalg.yield %[[CHOSEN]] : f32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[EXPONENTS]] :
// CHECK-NEXT:  ^bb0(%[[EXPONENTS_I:[^:]+]]: f32
// CHECK:         %[[POWER:.+]] = math.powf %{{.+}}, %[[EXPONENTS_I]] : f32
// CHECK:         linalg.yield %[[POWER]] : f32
// CHECK:       return %[[Y]] :
func.func @logspace_raises_the_base() -> !torch.vtensor<[2001],f32> {
  %float2.0 = torch.constant.float 2.0
  %float6.0 = torch.constant.float 6.0
  %int2001 = torch.constant.int 2001
  %float3.0 = torch.constant.float 3.0
  %none = torch.constant.none
  %y = torch.operator "torch.aten.logspace"(%float2.0, %float6.0, %int2001, %float3.0, %none, %none, %none, %none)
      : (!torch.float, !torch.float, !torch.int, !torch.float, !torch.none, !torch.none, !torch.none, !torch.none)
      -> !torch.vtensor<[2001],f32>
  return %y : !torch.vtensor<[2001],f32>
}

// -----

// CHECK-LABEL: func @list_of_numbers_keeps_its_order
// CHECK-SAME:    %[[A:[^:]+]]: i64, %[[B:[^:]+]]: i64
// CHECK:       %[[Y:.+]] = tensor.from_elements %[[A]], %[[B]] :
// CHECK:       return %[[Y]] :
func.func @list_of_numbers_keeps_its_order(%a: !torch.int, %b: !torch.int) -> !torch.vtensor<[2],si64> {
  %none = torch.constant.none
  %false = torch.constant.bool false
  %list_a_b = torch.prim.ListConstruct %a, %b : (!torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.tensor %list_a_b, %none, %none, %false
      : !torch.list<int>, !torch.none, !torch.none, !torch.bool -> !torch.vtensor<[2],si64>
  return %y : !torch.vtensor<[2],si64>
}

// -----

func.func @lists_of_different_lengths(%n: !torch.int) {
  %none = torch.constant.none
  %false = torch.constant.bool false
  %one = torch.prim.ListConstruct %n : (!torch.int) -> !torch.list<int>
  %two = torch.prim.ListConstruct %n, %n : (!torch.int, !torch.int) -> !torch.list<int>
  %rows = torch.prim.ListConstruct %one, %two : (!torch.list<int>, !torch.list<int>) -> !torch.list<list<int>>
  // expected-error @below {{the lists differ in length}}
  %y = torch.aten.tensor %rows, %none, %none, %false
      : !torch.list<list<int>>, !torch.none, !torch.none, !torch.bool -> !torch.vtensor<[2,2],si64>
  return
}

// -----

func.func @negative_size() {
  %int-2 = torch.constant.int -2
  %none = torch.constant.none
  %list_-2 = torch.prim.ListConstruct %int-2 : (!torch.int) -> !torch.list<int>
  // expected-error @below {{a size is negative}}
  %y = torch.aten.zeros %list_-2, %none, %none, %none, %none
      : !torch.list<int>, !torch.none, !torch.none, !torch.none, !torch.none -> !torch.vtensor<[?],f32>
  return
}

// -----

func.func @range_with_a_step_of_zero() {
  %int0 = torch.constant.int 0
  %int4 = torch.constant.int 4
  %none = torch.constant.none
  // expected-error @below {{the step of a range is zero}}
  %y = torch.aten.arange.start_step %int0, %int4, %int0, %none, %none, %none, %none
      : !torch.int, !torch.int, !torch.int, !torch.none, !torch.none, !torch.none, !torch.none
      -> !torch.vtensor<[?],si64>
  return
}
