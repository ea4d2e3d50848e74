// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @rand_scales_bits_that_come_from_a_counter
// CHECK-DAG:   %[[SPACING:.+]] = arith.constant 5.96046448E-8 : f32
// CHECK-DAG:   %[[C40:.+]] = arith.constant 40 : i64
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1 : i64
// CHECK:       %[[DRAWS:.+]] = ml_program.global_load @torchlin_random_draws
// CHECK:       %[[NEXT:.+]] = arith.addi %[[DRAWS]], %[[ONE]] : i64
// CHECK:       ml_program.global_store @torchlin_random_draws = %[[NEXT]] : i64
// CHECK:       %[[BITS:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<?xi64>)
// CHECK:         linalg.index 0
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[BITS]] :
// CHECK-NEXT:  ^bb0(%[[BITS_I:[^:]+]]: i64
// CHECK:         %[[TOP:.+]] = arith.shrui %[[BITS_I]], %[[C40]] : i64
// CHECK:         %[[NARROW:.+]] = arith.trunci %[[TOP]] : i64 to i32
// CHECK:         %[[REAL:.+]] = arith.sitofp %[[NARROW]] : i32 to f32
// CHECK:         %[[PRODUCT:.+]] = arith.mulf %[[REAL]], %[[SPACING]] : f32
// CHECK:         linalg.yield %[[PRODUCT]] : f32
// CHECK:       return %[[Y]] :
func.func @rand_scales_bits_that_come_from_a_counter(%x: !torch.vtensor<[?],f32>) -> !torch.vtensor<[?],f32> {
  %none = torch.constant.none
  %y = torch.aten.rand_like %x, %none, %none, %none, %none, %none
      : !torch.vtensor<[?],f32>, !torch.none, !torch.none, !torch.none, !torch.none, !torch.none
      -> !torch.vtensor<[?],f32>
  return %y : !torch.vtensor<[?],f32>
}

// -----

// CHECK-LABEL: func @uniform_checks_run_time_bounds
// CHECK-SAME:    %{{[^:]+}}: tensor<4xf32>, %[[LOW:[^:]+]]: f64, %[[HIGH:[^:]+]]: f64
// CHECK-DAG:   %[[SPACING:.+]] = arith.constant 5.96046448E-8 : f32
// CHECK:       %[[ORDERED:.+]] = arith.cmpf ole, %[[LOW]], %[[HIGH]] : f64
// CHECK:       cf.assert %[[ORDERED]], "the lower bound is above the upper one"
// CHECK:       %[[BITS:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<4xi64>)
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[BITS]] :
// CHECK:         %[[FROM:.+]] = arith.truncf %[[LOW]] : f64 to f32
// CHECK:         %[[TO:.+]] = arith.truncf %[[HIGH]] : f64 to f32
// CHECK:         %[[UNIT:.+]] = arith.mulf %{{.+}}, %[[SPACING]] : f32
// CHECK:         %[[SPAN:.+]] = arith.subf %[[TO]], %[[FROM]] : f32
// CHECK:         %[[OFFSET:.+]] = arith.mulf %[[UNIT]], %[[SPAN]] : f32
// CHECK:         %[[DRAWN:.+]] = arith.addf %[[FROM]], %[[OFFSET]] : f32
// CHECK:         %[[AT_END:.+]] = arith.cmpf oeq, %[[DRAWN]], %[[TO]] : f32
// CHECK:         %[[CHOSEN:.+]] = arith.select %[[AT_END]], %[[FROM]], %[[DRAWN]] : f32
// CHECK:         linalg.yield %[[CHOSEN]] : f32
// CHECK:       return %[[Y]] :
func.func @uniform_checks_run_time_bounds(
    %x: !torch.vtensor<[4],f32>, %low: !torch.float, %high: !torch.float) -> !torch.vtensor<[4],f32> {
  %none = torch.constant.none
  %y = torch.aten.uniform %x, %low, %high, %none
      : !torch.vtensor<[4],f32>, !torch.float, !torch.float, !torch.none -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @normal_scales_and_shifts
// CHECK-DAG:   %[[FIVE:.+]] = arith.constant 5.000000e+00 : f32
// CHECK-DAG:   %[[THREE:.+]] = arith.constant 3.000000e+00 : f32
// CHECK:       ml_program.global_store
// CHECK:         math.sqrt
// CHECK:         %[[SCALED:.+]] = arith.mulf %{{.+}}, %[[THREE]] : f32
// CHECK:         %[[SUM:.+]] = arith.addf %[[SCALED]], %[[FIVE]] : f32
// CHECK:         linalg.yield %[[SUM]] : f32
// CHECK:       return {{.*}} : tensor<4xf32>
func.func @normal_scales_and_shifts() -> !torch.vtensor<[4],f32> {
  %float5.0 = torch.constant.float 5.0
  %float3.0 = torch.constant.float 3.0
  %int4 = torch.constant.int 4
  %none = torch.constant.none
  %list_4 = torch.prim.ListConstruct %int4 : (!torch.int) -> !torch.list<int>
  %y = torch.operator "torch.aten.normal.float_float"(%float5.0, %float3.0, %list_4, %none, %none, %none, %none, %none)
      : (!torch.float, !torch.float, !torch.list<int>, !torch.none, !torch.none, !torch.none, !torch.none, !torch.none)
      -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @tensor_of_deviations_is_checked
// CHECK-SAME:    %[[MEAN:[^:]+]]: tensor<4xf32>, %[[STD:[^:]+]]: tensor<4xf32>
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 : f32
// CHECK:       linalg.generic {{.*}} ins(%[[STD]] :
// CHECK-NEXT:  ^bb0(%[[STD_I:[^:]+]]: f32
// CHECK:         arith.cmpf oge, %[[STD_I]], %[[ZERO]] : f32
// CHECK:       cf.assert %{{.+}}, "the standard deviation is negative"
// CHECK:       %[[BITS:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<4xi64>)
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[BITS]], %[[MEAN]], %[[STD]] :
// CHECK-NEXT:  ^bb0(%{{[^:]+}}: i64, %[[MEAN_I:[^:]+]]: f32, %[[STD_I2:[^:]+]]: f32
// CHECK:         %[[SCALED:.+]] = arith.mulf %{{.+}}, %[[STD_I2]] : f32
// CHECK:         %[[SUM:.+]] = arith.addf %[[SCALED]], %[[MEAN_I]] : f32
// CHECK:         linalg.yield %[[SUM]] : f32
// CHECK:       return %[[Y]] :
func.func @tensor_of_deviations_is_checked(
    %mean: !torch.vtensor<[4],f32>, %std: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32> {
  %none = torch.constant.none
  %y = torch.operator "torch.aten.normal.Tensor_Tensor"(%mean, %std, %none)
      : (!torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>, !torch.none) -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @normal_like_takes_only_the_shape
// CHECK-SAME:    %[[X:[^:]+]]: tensor<?xf32>
// CHECK-DAG:   %[[FIVE:.+]] = arith.constant 5.000000e+00 : f32
// CHECK-DAG:   %[[THREE:.+]] = arith.constant 3.000000e+00 : f32
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0 : index
// CHECK:       %[[SIZE:.+]] = tensor.dim %[[X]], %[[ZERO]] :
// CHECK:       %[[OUT:.+]] = tensor.empty(%[[SIZE]])
// CHECK:       %[[BITS:.+]] = linalg.generic {{.*}} outs(%[[OUT]] : tensor<?xi64>)
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[BITS]] :
// CHECK:         %[[SCALED:.+]] = arith.mulf %{{.+}}, %[[THREE]] : f32
// CHECK:         %[[SUM:.+]] = arith.addf %[[SCALED]], %[[FIVE]] : f32
// CHECK:         linalg.yield %[[SUM]] : f32
// CHECK:       return %[[Y]] :
func.func @normal_like_takes_only_the_shape(%x: !torch.vtensor<[?],f32>) -> !torch.vtensor<[?],f32> {
  %float5.0 = torch.constant.float 5.0
  %float3.0 = torch.constant.float 3.0
  %none = torch.constant.none
  %y = torch.aten.normal_functional %x, %float5.0, %float3.0, %none
      : !torch.vtensor<[?],f32>, !torch.float, !torch.float, !torch.none -> !torch.vtensor<[?],f32>
  return %y : !torch.vtensor<[?],f32>
}

// -----

// CHECK-LABEL: func @log_normal_is_the_exponential_of_a_normal
// CHECK-DAG:   %[[FIVE:.+]] = arith.constant 5.000000e+00 : f32
// CHECK-DAG:   %[[THREE:.+]] = arith.constant 3.000000e+00 : f32
// CHECK:       %[[NORMAL:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<4xf32>)
// CHECK:         %[[SCALED:.+]] = arith.mulf %{{.+}}, %[[THREE]] : f32
// CHECK:         %[[SUM:.+]] = arith.addf %[[SCALED]], %[[FIVE]] : f32
// CHECK:         linalg.yield %[[SUM]] : f32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[NORMAL]] :
// CHECK-NEXT:  ^bb0(%[[NORMAL_I:[^:]+]]: f32
// CHECK:         %[[EXP:.+]] = math.exp %[[NORMAL_I]] : f32
// CHECK:         linalg.yield %[[EXP]] : f32
// CHECK:       return %[[Y]] :
func.func @log_normal_is_the_exponential_of_a_normal(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32> {
  %float5.0 = torch.constant.float 5.0
  %float3.0 = torch.constant.float 3.0
  %none = torch.constant.none
  %y = torch.operator "torch.aten.log_normal"(%x, %float5.0, %float3.0, %none)
      : (!torch.vtensor<[4],f32>, !torch.float, !torch.float, !torch.none) -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @exponential_divides_by_its_rate
// CHECK-DAG:   %[[THREE:.+]] = arith.constant 3.000000e+00 : f32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<4xf32>)
// CHECK:         %[[NEGATED:.+]] = arith.negf
// CHECK:         %[[QUOTIENT:.+]] = arith.divf %[[NEGATED]], %[[THREE]] : f32
// CHECK:         linalg.yield %[[QUOTIENT]] : f32
// CHECK:       return %[[Y]] :
func.func @exponential_divides_by_its_rate(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32> {
  %float3.0 = torch.constant.float 3.0
  %none = torch.constant.none
  %y = torch.aten.exponential %x, %float3.0, %none
      : !torch.vtensor<[4],f32>, !torch.float, !torch.none -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @cauchy_scales_a_cotangent
// CHECK-DAG:   %[[FIVE:.+]] = arith.constant 5.000000e+00 : f32
// CHECK-DAG:   %[[THREE:.+]] = arith.constant 3.000000e+00 : f32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<4xf32>)
// CHECK:         %[[COTANGENT:.+]] = arith.divf
// CHECK:         %[[SCALED:.+]] = arith.mulf %[[COTANGENT]], %[[THREE]] : f32
// CHECK:         %[[SUM:.+]] = arith.addf %[[SCALED]], %[[FIVE]] : f32
// CHECK:         linalg.yield %[[SUM]] : f32
// CHECK:       return %[[Y]] :
func.func @cauchy_scales_a_cotangent(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32> {
  %float5.0 = torch.constant.float 5.0
  %float3.0 = torch.constant.float 3.0
  %none = torch.constant.none
  %y = torch.operator "torch.aten.cauchy"(%x, %float5.0, %float3.0, %none)
      : (!torch.vtensor<[4],f32>, !torch.float, !torch.float, !torch.none) -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @geometric_gives_whole_numbers
// CHECK-DAG:   %[[PER_LOG_OF_MISS:.+]] = arith.constant -1.44269502 : f32
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%{{.+}} : tensor<4xi64>) outs({{.*}} : tensor<4xi64>)
// CHECK:         %[[TRIALS:.+]] = arith.mulf %{{.+}}, %[[PER_LOG_OF_MISS]] : f32
// CHECK:         %[[CEIL:.+]] = math.ceil %[[TRIALS]] : f32
// CHECK:         arith.fptosi %[[CEIL]] : f32 to i64
// CHECK:       return %[[Y]] :
func.func @geometric_gives_whole_numbers(%x: !torch.vtensor<[4],si64>) -> !torch.vtensor<[4],si64> {
  %float0.5 = torch.constant.float 0.5
  %none = torch.constant.none
  %y = torch.operator "torch.aten.geometric"(%x, %float0.5, %none)
      : (!torch.vtensor<[4],si64>, !torch.float, !torch.none) -> !torch.vtensor<[4],si64>
  return %y : !torch.vtensor<[4],si64>
}

// -----

// CHECK-LABEL: func @bernoulli_checks_its_probabilities
// CHECK-SAME:    %[[P:[^:]+]]: tensor<4xf32>
// CHECK-DAG:   %[[SPACING:.+]] = arith.constant 5.96046448E-8 : f32
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1.000000e+00 : f32
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 : f32
// CHECK:       linalg.generic {{.*}} ins(%[[P]] :
// CHECK-NEXT:  ^bb0(%[[P_I:[^:]+]]: f32
// CHECK:         %[[ABOVE:.+]] = arith.cmpf oge, %[[P_I]], %[[ZERO]] : f32
// CHECK:         %[[BELOW:.+]] = arith.cmpf ole, %[[P_I]], %[[ONE]] : f32
// CHECK:         arith.andi %[[ABOVE]], %[[BELOW]] : i1
// CHECK:       cf.assert %{{.+}}, "a probability is not between 0 and 1"
// CHECK:       %[[BITS:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<4xi64>)
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[BITS]], %[[P]] :
// CHECK-NEXT:  ^bb0(%{{[^:]+}}: i64, %[[P_I2:[^:]+]]: f32
// CHECK:         %[[UNIT:.+]] = arith.mulf %{{.+}}, %[[SPACING]] : f32
// CHECK:         %[[HAPPENS:.+]] = arith.cmpf olt, %[[UNIT]], %[[P_I2]] : f32
// CHECK:         %[[REAL:.+]] = arith.uitofp %[[HAPPENS]] : i1 to f32
// CHECK:         linalg.yield %[[REAL]] : f32
// CHECK:       return %[[Y]] :
func.func @bernoulli_checks_its_probabilities(%p: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32> {
  %none = torch.constant.none
  %y = torch.aten.bernoulli %p, %none : !torch.vtensor<[4],f32>, !torch.none -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @integers_start_at_the_lower_bound
// CHECK-DAG:   %[[FIVE:.+]] = arith.constant 5 : i64
// CHECK-DAG:   %[[SEVEN:.+]] = arith.constant 7 : i64
// CHECK:       %[[BITS:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<4xi64>)
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[BITS]] :
// CHECK-NEXT:  ^bb0(%[[BITS_I:[^:]+]]: i64
// CHECK:         %[[TURNS:.+]] = arith.divui %[[BITS_I]], %[[SEVEN]] : i64
// CHECK:         %[[WHOLE:.+]] = arith.muli %[[TURNS]], %[[SEVEN]] : i64
// CHECK:         %[[REST:.+]] = arith.subi %[[BITS_I]], %[[WHOLE]] : i64
// CHECK:         %[[SUM:.+]] = arith.addi %[[REST]], %[[FIVE]] : i64
// CHECK:         linalg.yield %[[SUM]] : i64
// CHECK:       return %[[Y]] :
func.func @integers_start_at_the_lower_bound() -> !torch.vtensor<[4],si64> {
  %int5 = torch.constant.int 5
  %int12 = torch.constant.int 12
  %int4 = torch.constant.int 4
  %none = torch.constant.none
  %list_4 = torch.prim.ListConstruct %int4 : (!torch.int) -> !torch.list<int>
  %y = torch.aten.randint.low %int5, %int12, %list_4, %none, %none, %none, %none
      : !torch.int, !torch.int, !torch.list<int>, !torch.none, !torch.none, !torch.none, !torch.none
      -> !torch.vtensor<[4],si64>
  return %y : !torch.vtensor<[4],si64>
}

// -----

// CHECK-LABEL: func @run_time_bound_must_be_positive
// CHECK-SAME:    %[[HIGH:[^:]+]]: i64
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0 : i64
// CHECK:       %[[TEST:.+]] = arith.cmpi sgt, %[[HIGH]], %[[ZERO]] : i64
// CHECK:       cf.assert %[[TEST]], "the range of the integers is empty"
// CHECK:       %[[BITS:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<4xi64>)
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[BITS]] :
// CHECK-NEXT:  ^bb0(%[[BITS_I:[^:]+]]: i64
// CHECK:         %[[REST:.+]] = arith.subi %[[BITS_I]], %{{.+}} : i64
// CHECK:         %[[CHOSEN:.+]] = arith.select %{{.+}}, %[[BITS_I]], %[[REST]] : i64
// CHECK:         linalg.yield %[[CHOSEN]] : i64
// CHECK:       return %[[Y]] :
func.func @run_time_bound_must_be_positive(%high: !torch.int) -> !torch.vtensor<[4],si64> {
  %int4 = torch.constant.int 4
  %none = torch.constant.none
  %list_4 = torch.prim.ListConstruct %int4 : (!torch.int) -> !torch.list<int>
  %y = torch.aten.randint %high, %list_4, %none, %none, %none, %none
      : !torch.int, !torch.list<int>, !torch.none, !torch.none, !torch.none, !torch.none -> !torch.vtensor<[4],si64>
  return %y : !torch.vtensor<[4],si64>
}

// -----

// CHECK-LABEL: func @random_bytes_cover_their_type
// CHECK-DAG:   %[[C256:.+]] = arith.constant 256 : i64
// CHECK:       %[[BITS:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<4xi64>)
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[BITS]] :
// CHECK-NEXT:  ^bb0(%[[BITS_I:[^:]+]]: i64
// CHECK:         %[[TURNS:.+]] = arith.divui %[[BITS_I]], %[[C256]] : i64
// CHECK:         %[[WHOLE:.+]] = arith.muli %[[TURNS]], %[[C256]] : i64
// CHECK:         %[[REST:.+]] = arith.subi %[[BITS_I]], %[[WHOLE]] : i64
// CHECK:         %[[NARROW:.+]] = arith.trunci %[[REST]] : i64 to i8
// CHECK:         linalg.yield %[[NARROW]] : i8
// CHECK:       return %[[Y]] :
func.func @random_bytes_cover_their_type(%x: !torch.vtensor<[4],ui8>) -> !torch.vtensor<[4],ui8> {
  %none = torch.constant.none
  %y = torch.aten.random %x, %none : !torch.vtensor<[4],ui8>, !torch.none -> !torch.vtensor<[4],ui8>
  return %y : !torch.vtensor<[4],ui8>
}

// -----

// CHECK-LABEL: func @permutation_orders_random_keys
// CHECK:       ml_program.global_store
// CHECK:       scf.for
// CHECK:       return {{.*}} : tensor<8xi64>
func.func @permutation_orders_random_keys() -> !torch.vtensor<[8],si64> {
  %int8 = torch.constant.int 8
  %none = torch.constant.none
  %y = torch.operator "torch.aten.randperm"(%int8, %none, %none, %none, %none)
      : (!torch.int, !torch.none, !torch.none, !torch.none, !torch.none) -> !torch.vtensor<[8],si64>
  return %y : !torch.vtensor<[8],si64>
}

// -----

// CHECK-LABEL: func @multinomial_checks_its_weights
// CHECK-SAME:    %[[WEIGHTS:[^:]+]]: tensor<5xf32>
// CHECK:       linalg.generic {{.*}}["reduction"]} ins(%[[WEIGHTS]] : {{.*}}) outs({{.*}} : tensor<f32>)
// CHECK:       cf.assert %{{.+}}, "probabilities must be finite, not negative, and not all zero"
// CHECK:       ml_program.global_store
// CHECK:       return {{.*}} : tensor<3xi64>
func.func @multinomial_checks_its_weights(%weights: !torch.vtensor<[5],f32>) -> !torch.vtensor<[3],si64> {
  %int3 = torch.constant.int 3
  %true = torch.constant.bool true
  %none = torch.constant.none
  %y = torch.aten.multinomial %weights, %int3, %true, %none
      : !torch.vtensor<[5],f32>, !torch.int, !torch.bool, !torch.none -> !torch.vtensor<[3],si64>
  return %y : !torch.vtensor<[3],si64>
}

// -----

// CHECK-LABEL: func @dropout_in_inference_is_its_operand
// CHECK-SAME:    %[[X:[^:]+]]: tensor<4xf32>
// CHECK:       return %[[X]] :
func.func @dropout_in_inference_is_its_operand(%x: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32> {
  %float0.5 = torch.constant.float 0.5
  %false = torch.constant.bool false
  %y = torch.aten.dropout %x, %float0.5, %false
      : !torch.vtensor<[4],f32>, !torch.float, !torch.bool -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}

// -----

// CHECK-LABEL: func @dropout_scales_what_it_keeps
// CHECK-SAME:    %[[X:[^:]+]]: tensor<4xf32>
// CHECK-DAG:   %[[FOUR:.+]] = arith.constant 4.000000e+00 : f32
// CHECK-DAG:   %[[TRUE:.+]] = arith.constant true
// CHECK-DAG:   %[[THREE_QUARTERS:.+]] = arith.constant 7.500000e-01 : f32
// CHECK-DAG:   %[[SPACING:.+]] = arith.constant 5.96046448E-8 : f32
// CHECK:       %[[KEEP:.+]] = linalg.generic {{.*}} outs({{.*}} : tensor<4xi1>)
// CHECK:         %[[UNIT:.+]] = arith.mulf %{{.+}}, %[[SPACING]] : f32
// CHECK:         %[[DROPPED:.+]] = arith.cmpf olt, %[[UNIT]], %[[THREE_QUARTERS]] : f32
// CHECK:         %[[KEPT:.+]] = arith.xori %[[DROPPED]], %[[TRUE]] : i1
// CHECK:         linalg.yield %[[KEPT]] : i1
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[X]], %[[KEEP]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32, %[[KEEP_I:[^:]+]]: i1
// CHECK:         %[[FACTOR:.+]] = arith.uitofp %[[KEEP_I]] : i1 to f32
// CHECK:         %[[MASKED:.+]] = arith.mulf %[[X_I]], %[[FACTOR]] : f32
// CHECK:         %[[SCALED:.+]] = arith.mulf %[[MASKED]], %[[FOUR]] : f32
// CHECK:         linalg.yield %[[SCALED]] : f32
// CHECK:       return %[[Y]], %[[KEEP]] :
func.func @dropout_scales_what_it_keeps(
    %x: !torch.vtensor<[4],f32>) -> (!torch.vtensor<[4],f32>, !torch.vtensor<[4],i1>) {
  %float0.75 = torch.constant.float 0.75
  %true = torch.constant.bool true
  %y:2 = torch.aten.native_dropout %x, %float0.75, %true
      : !torch.vtensor<[4],f32>, !torch.float, !torch.bool -> !torch.vtensor<[4],f32>, !torch.vtensor<[4],i1>
  return %y#0, %y#1 : !torch.vtensor<[4],f32>, !torch.vtensor<[4],i1>
}

// -----

// CHECK-LABEL: func @rrelu_in_inference_takes_the_mean_slope
// CHECK-SAME:    %[[X:[^:]+]]: tensor<4xf32>
// CHECK-DAG:   %[[HALF:.+]] = arith.constant 5.000000e-01 : f32
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0.000000e+00 : f32
// CHECK-NOT:   ml_program
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} ins(%[[X]] :
// CHECK-NEXT:  ^bb0(%[[X_I:[^:]+]]: f32
// CHECK:         %[[POSITIVE:.+]] = arith.cmpf ogt, %[[X_I]], %[[ZERO]] : f32
// CHECK:         %[[SCALED:.+]] = arith.mulf %[[X_I]], %[[HALF]] : f32
// CHECK:         %[[CHOSEN:.+]] = arith.select %[[POSITIVE]], %[[X_I]], %[[SCALED]] : f32
// CHECK:         linalg.yield %[[CHOSEN]] : f32
// CHECK:       return %[[Y]] :
func.func @rrelu_in_inference_takes_the_mean_slope(
    %x: !torch.vtensor<[4],f32>, %noise: !torch.vtensor<[4],f32>) -> !torch.vtensor<[4],f32> {
  %float0.25 = torch.constant.float 0.25
  %float0.75 = torch.constant.float 0.75
  %false = torch.constant.bool false
  %none = torch.constant.none
  %y:2 = torch.aten.rrelu_with_noise_functional %x, %noise, %float0.25, %float0.75, %false, %none
      : !torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>, !torch.float, !torch.float, !torch.bool, !torch.none
      -> !torch.vtensor<[4],f32>, !torch.vtensor<[4],f32>
  return %y#0 : !torch.vtensor<[4],f32>
}

// -----

func.func @bounds_in_the_wrong_order(%x: !torch.vtensor<[4],f32>) {
  %float2.0 = torch.constant.float 2.0
  %float1.0 = torch.constant.float 1.0
  %none = torch.constant.none
  // expected-error @below {{the lower bound is above the upper one}}
  %y = torch.aten.uniform %x, %float2.0, %float1.0, %none
      : !torch.vtensor<[4],f32>, !torch.float, !torch.float, !torch.none -> !torch.vtensor<[4],f32>
  return
}

// -----

func.func @parameters_that_are_not_positive(%x: !torch.vtensor<[4],f32>) {
  %float0.0 = torch.constant.float 0.0
  %none = torch.constant.none
  %float-1.0 = torch.constant.float -1.0
  // expected-error @below {{the rate must be positive}}
  %y = torch.aten.exponential %x, %float0.0, %none
      : !torch.vtensor<[4],f32>, !torch.float, !torch.none -> !torch.vtensor<[4],f32>
  // expected-error @below {{sigma must be positive}}
  %y1 = torch.operator "torch.aten.cauchy"(%x, %float0.0, %float0.0, %none)
      : (!torch.vtensor<[4],f32>, !torch.float, !torch.float, !torch.none) -> !torch.vtensor<[4],f32>
  // expected-error @below {{the standard deviation is negative}}
  %y2 = torch.aten.normal_functional %x, %float0.0, %float-1.0, %none
      : !torch.vtensor<[4],f32>, !torch.float, !torch.float, !torch.none -> !torch.vtensor<[4],f32>
  return
}

// -----

func.func @probabilities_above_one(%x: !torch.vtensor<[4],f32>) {
  %float2.0 = torch.constant.float 2.0
  %none = torch.constant.none
  %true = torch.constant.bool true
  // expected-error @below {{the probability must be between 0 and 1}}
  %y = torch.operator "torch.aten.geometric"(%x, %float2.0, %none)
      : (!torch.vtensor<[4],f32>, !torch.float, !torch.none) -> !torch.vtensor<[4],f32>
  // expected-error @below {{a probability is not between 0 and 1}}
  %y1 = torch.aten.bernoulli.p %x, %float2.0, %none
      : !torch.vtensor<[4],f32>, !torch.float, !torch.none -> !torch.vtensor<[4],f32>
  // expected-error @below {{the dropout ratio must be between 0 and 1}}
  %y2 = torch.aten.dropout %x, %float2.0, %true
      : !torch.vtensor<[4],f32>, !torch.float, !torch.bool -> !torch.vtensor<[4],f32>
  return
}

// -----

func.func @empty_range_of_integers(%x: !torch.vtensor<[4],si64>) {
  %int3 = torch.constant.int 3
  %none = torch.constant.none
  %int0 = torch.constant.int 0
  // expected-error @below {{the range of the integers is empty}}
  %y = torch.operator "torch.aten.randint_like.low_dtype"(%x, %int3, %int3, %none, %none, %none, %none, %none)
      : (!torch.vtensor<[4],si64>, !torch.int, !torch.int, !torch.none, !torch.none, !torch.none, !torch.none, !torch.none)
      -> !torch.vtensor<[4],si64>
  // expected-error @below {{the range of the integers is empty}}
  %y1 = torch.operator "torch.aten.randint_like"(%x, %int0, %none, %none, %none, %none, %none)
      : (!torch.vtensor<[4],si64>, !torch.int, !torch.none, !torch.none, !torch.none, !torch.none, !torch.none)
      -> !torch.vtensor<[4],si64>
  return
}

// -----

func.func @weights_of_rank_three(%weights: !torch.vtensor<[2,2,2],f32>) {
  %int1 = torch.constant.int 1
  %true = torch.constant.bool true
  %none = torch.constant.none
  // expected-error @below {{the probabilities must be a vector or a matrix}}
  %y = torch.aten.multinomial %weights, %int1, %true, %none
      : !torch.vtensor<[2,2,2],f32>, !torch.int, !torch.bool, !torch.none -> !torch.vtensor<[2,2,1],si64>
  return
}
