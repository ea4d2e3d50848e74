// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @arithmetic_on_sizes_cancels
// CHECK:       %[[N:.+]] = tensor.dim
// CHECK-NEXT:  %[[OUT:.+]] = tensor.empty(%[[N]])
// CHECK-NEXT:  linalg.fill {{.*}} outs(%[[OUT]]
func.func @arithmetic_on_sizes_cancels(%x: !torch.vtensor<[?,6],f32>) -> !torch.vtensor<[?],f32> {
  %none = torch.constant.none
  %six = torch.constant.int 6
  %count = torch.aten.numel %x : !torch.vtensor<[?,6],f32> -> !torch.int
  %n = torch.aten.floordiv.int %count, %six : !torch.int, !torch.int -> !torch.int
  %shape = torch.prim.ListConstruct %n : (!torch.int) -> !torch.list<int>
  %y = torch.aten.ones %shape, %none, %none, %none, %none : !torch.list<int>, !torch.none, !torch.none, !torch.none, !torch.none -> !torch.vtensor<[?],f32>
  return %y : !torch.vtensor<[?],f32>
}

// -----

// torch-mlir's importer writes Python's % as fmod: -7 % 4 is 1.
// CHECK-LABEL: func @remainder_of_sizes_has_the_divisors_sign
// CHECK:       arith.constant 1 : i64
func.func @remainder_of_sizes_has_the_divisors_sign() -> !torch.int {
  %n = torch.constant.int -7
  %four = torch.constant.int 4
  %y = torch.operator "torch.aten.fmod.int"(%n, %four) : (!torch.int, !torch.int) -> !torch.int
  return %y : !torch.int
}

// -----

// CHECK-LABEL: func @dynamic_size_is_a_dim
// CHECK-SAME:    %[[X:[^:]+]]: tensor<3x?xf32>
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1 : index
// CHECK:       %[[SIZE:.+]] = tensor.dim %[[X]], %[[ONE]] :
// CHECK:       %[[CAST:.+]] = arith.index_cast %[[SIZE]] :
// CHECK:       return %[[CAST]] : i64
func.func @dynamic_size_is_a_dim(%x: !torch.vtensor<[3,?],f32>) -> !torch.int {
  %int-1 = torch.constant.int -1
  %y = torch.aten.size.int %x, %int-1 : !torch.vtensor<[3,?],f32>, !torch.int -> !torch.int
  return %y : !torch.int
}

// -----

// CHECK-LABEL: func @rank_is_a_constant
// CHECK-DAG:   %[[THREE:.+]] = arith.constant 3 : i64
// CHECK:       return %[[THREE]] : i64
func.func @rank_is_a_constant(%x: !torch.vtensor<[?,?,?],f32>) -> !torch.int {
  %y = torch.aten.dim %x : !torch.vtensor<[?,?,?],f32> -> !torch.int
  return %y : !torch.int
}

// -----

// CHECK-LABEL: func @item_widens_to_a_python_float
// CHECK-SAME:    %[[X:[^:]+]]: tensor<1xf32>
// CHECK:       %[[READ:.+]] = tensor.extract %[[X]][
// CHECK:       %[[WIDE:.+]] = arith.extf %[[READ]] : f32 to f64
// CHECK:       return %[[WIDE]] : f64
func.func @item_widens_to_a_python_float(%x: !torch.vtensor<[1],f32>) -> !torch.float {
  %y = torch.aten.item %x : !torch.vtensor<[1],f32> -> !torch.float
  return %y : !torch.float
}

// -----

// CHECK-LABEL: func @integer_meets_a_float_in_f64
// CHECK-SAME:    %[[A:[^:]+]]: f64, %[[N:[^:]+]]: i64
// CHECK:       %[[REAL:.+]] = arith.sitofp %[[N]] : i64 to f64
// CHECK:       %[[SUM:.+]] = arith.addf %[[A]], %[[REAL]] : f64
// CHECK:       return %[[SUM]] : f64
func.func @integer_meets_a_float_in_f64(%a: !torch.float, %n: !torch.int) -> !torch.float {
  %y = torch.aten.add.float_int %a, %n : !torch.float, !torch.int -> !torch.float
  return %y : !torch.float
}

// -----

// CHECK-LABEL: func @division_of_integers_is_checked_and_in_f64
// CHECK-SAME:    %[[A:[^:]+]]: i64, %[[B:[^:]+]]: i64
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0 : i64
// CHECK:       %[[TEST:.+]] = arith.cmpi ne, %[[B]], %[[ZERO]] : i64
// CHECK:       cf.assert %[[TEST]], "division by zero"
// CHECK:       %[[REAL_A:.+]] = arith.sitofp %[[A]] : i64 to f64
// CHECK:       %[[REAL_B:.+]] = arith.sitofp %[[B]] : i64 to f64
// CHECK:       %[[QUOTIENT:.+]] = arith.divf %[[REAL_A]], %[[REAL_B]] : f64
// CHECK:       return %[[QUOTIENT]] : f64
func.func @division_of_integers_is_checked_and_in_f64(%a: !torch.int, %b: !torch.int) -> !torch.float {
  %y = torch.aten.div.int %a, %b : !torch.int, !torch.int -> !torch.float
  return %y : !torch.float
}

// -----

// CHECK-LABEL: func @root_of_an_integer_is_in_f64
// CHECK-SAME:    %[[N:[^:]+]]: i64
// CHECK:       %[[REAL:.+]] = arith.sitofp %[[N]] : i64 to f64
// CHECK:       %[[ROOT:.+]] = math.sqrt %[[REAL]] : f64
// CHECK:       return %[[ROOT]] : f64
func.func @root_of_an_integer_is_in_f64(%n: !torch.int) -> !torch.float {
  %y = torch.aten.sqrt.int %n : !torch.int -> !torch.float
  return %y : !torch.float
}

// -----

// CHECK-LABEL: func @integer_power_checks_its_exponent
// CHECK-SAME:    %[[N:[^:]+]]: i64
// CHECK-DAG:   %[[TWO:.+]] = arith.constant 2 : i64
// CHECK-DAG:   %[[ONE:.+]] = arith.constant 1 : i64
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0 : i64
// CHECK:       %[[TEST:.+]] = arith.cmpi sge, %[[N]], %[[ZERO]] : i64
// CHECK:       cf.assert %[[TEST]], "an integer power needs an exponent that is not negative"
// CHECK:       %[[LOOP:.+]]:{{[0-9]+}} = scf.while (%{{.+}} = %[[ONE]], %{{.+}} = %[[TWO]], %{{.+}} = %[[N]]) : (i64, i64, i64) -> (i64, i64, i64)
// CHECK:       } do
// CHECK-NEXT:  ^bb0(%[[RESULT:[^:]+]]: i64, %[[BASE:[^:]+]]: i64, %[[EXPONENT:[^:]+]]: i64
// CHECK:         %[[BIT:.+]] = arith.andi %[[EXPONENT]], %[[ONE]] : i64
// CHECK:         %[[ODD:.+]] = arith.cmpi ne, %[[BIT]], %[[ZERO]] : i64
// CHECK:         %[[PRODUCT:.+]] = arith.muli %[[RESULT]], %[[BASE]] : i64
// CHECK:         %[[CHOSEN:.+]] = arith.select %[[ODD]], %[[PRODUCT]], %[[RESULT]] : i64
// CHECK:         %[[SQUARE:.+]] = arith.muli %[[BASE]], %[[BASE]] : i64
// CHECK:         %[[HALVED:.+]] = arith.shrsi %[[EXPONENT]], %[[ONE]] : i64
// CHECK:         scf.yield %[[CHOSEN]], %[[SQUARE]], %[[HALVED]] :
// CHECK:       %[[POWER:.+]] = arith.select %{{.+}}, %[[ZERO]], %[[LOOP]]#0 : i64
// CHECK:       return %[[POWER]] : i64
func.func @integer_power_checks_its_exponent(%n: !torch.int) -> !torch.int {
  %int2 = torch.constant.int 2
  %y = torch.operator "torch.aten.pow.int"(%int2, %n) : (!torch.int, !torch.int) -> !torch.int
  return %y : !torch.int
}

// -----

// CHECK-LABEL: func @ceil_gives_an_integer
// CHECK-SAME:    %[[A:[^:]+]]: f64
// CHECK-DAG:   %[[LOWEST:.+]] = arith.constant -9223372036854775808 : i64
// CHECK:         %[[CEILING:.+]] = math.ceil %[[A]] : f64
// CHECK:         arith.fptosi %[[CEILING]] : f64 to i64
// CHECK:       %[[Y:.+]] = arith.select %{{.+}}, %[[LOWEST]] : i64
// CHECK:       return %[[Y]] : i64
func.func @ceil_gives_an_integer(%a: !torch.float) -> !torch.int {
  %y = torch.aten.ceil.float %a : !torch.float -> !torch.int
  return %y : !torch.int
}

// -----

// CHECK-LABEL: func @not_flips_a_truth
// CHECK-SAME:    %[[A:[^:]+]]: i1
// CHECK-DAG:   %[[TRUE:.+]] = arith.constant true
// CHECK:       %[[FLIPPED:.+]] = arith.xori %[[A]], %[[TRUE]] : i1
// CHECK:       return %[[FLIPPED]] : i1
func.func @not_flips_a_truth(%a: !torch.bool) -> !torch.bool {
  %y = torch.aten.__not__ %a : !torch.bool -> !torch.bool
  return %y : !torch.bool
}

// -----

// CHECK-LABEL: func @any_of_a_list_is_an_or
// CHECK-SAME:    %[[A:[^:]+]]: i1, %[[B:[^:]+]]: i1
// CHECK:       %[[EITHER:.+]] = arith.ori %[[A]], %[[B]] : i1
// CHECK:       return %[[EITHER]] : i1
func.func @any_of_a_list_is_an_or(%a: !torch.bool, %b: !torch.bool) -> !torch.bool {
  %list_a_b = torch.prim.ListConstruct %a, %b : (!torch.bool, !torch.bool) -> !torch.list<bool>
  %y = torch.aten.any.bool %list_a_b : !torch.list<bool> -> !torch.bool
  return %y : !torch.bool
}

// -----

// CHECK-LABEL: func @least_of_a_list
// CHECK-SAME:    %[[A:[^:]+]]: i64, %[[B:[^:]+]]: i64
// CHECK:       %[[MIN:.+]] = arith.minsi %[[A]], %[[B]] : i64
// CHECK:       return %[[MIN]] : i64
func.func @least_of_a_list(%a: !torch.int, %b: !torch.int) -> !torch.int {
  %list_a_b = torch.prim.ListConstruct %a, %b : (!torch.int, !torch.int) -> !torch.list<int>
  %y = torch.prim.min.self_int %list_a_b : !torch.list<int> -> !torch.int
  return %y : !torch.int
}

// -----

// CHECK-LABEL: func @lists_are_compared_item_by_item
// CHECK-SAME:    %[[A:[^:]+]]: i64, %[[B:[^:]+]]: i64
// CHECK:       %[[TEST:.+]] = arith.cmpi eq, %[[A]], %[[B]] : i64
// CHECK:       return %[[TEST]] : i1
func.func @lists_are_compared_item_by_item(%a: !torch.int, %b: !torch.int) -> !torch.bool {
  %int2 = torch.constant.int 2
  %list_a_2 = torch.prim.ListConstruct %a, %int2 : (!torch.int, !torch.int) -> !torch.list<int>
  %list_b_2 = torch.prim.ListConstruct %b, %int2 : (!torch.int, !torch.int) -> !torch.list<int>
  %y = torch.aten.eq.int_list %list_a_2, %list_b_2 : !torch.list<int>, !torch.list<int> -> !torch.bool
  return %y : !torch.bool
}

// -----

// CHECK-LABEL: func @assertion_keeps_its_message
// CHECK-SAME:    %[[HOLDS:[^:]+]]: i64
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0 : i64
// CHECK:       %[[TEST:.+]] = arith.cmpi ne, %[[HOLDS]], %[[ZERO]] : i64
// CHECK:       cf.assert %[[TEST]], "too long"
func.func @assertion_keeps_its_message(%holds: !torch.int) {
  %text = torch.constant.str "too long"
  torch.aten._assert_scalar %holds, %text : !torch.int, !torch.str
  return
}

// -----

// CHECK-LABEL: func @range_constraint_checks_both_ends
// CHECK-SAME:    %[[N:[^:]+]]: i64
// CHECK-DAG:   %[[NINE:.+]] = arith.constant 9 : i64
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0 : i64
// CHECK:       %[[ABOVE:.+]] = arith.cmpi sge, %[[N]], %[[ZERO]] : i64
// CHECK:       cf.assert %[[ABOVE]], "a size or an integer is below its least value, 0"
// CHECK:       %[[BELOW:.+]] = arith.cmpi sle, %[[N]], %[[NINE]] : i64
// CHECK:       cf.assert %[[BELOW]], "a size or an integer is above its greatest value, 9"
func.func @range_constraint_checks_both_ends(%n: !torch.int) {
  %none = torch.constant.none
  %int9 = torch.constant.int 9
  torch.aten.sym_constrain_range_for_size %n, %none, %int9 : !torch.int, !torch.none, !torch.int
  return
}

// -----

// CHECK-LABEL: func @expected_shape_is_checked_at_run_time
// CHECK-SAME:    %[[X:[^:]+]]: tensor<?x3xf32>
// CHECK-DAG:   %[[FOUR:.+]] = arith.constant 4 : i64
// CHECK-DAG:   %[[ZERO:.+]] = arith.constant 0 : index
// CHECK:       %[[SIZE:.+]] = tensor.dim %[[X]], %[[ZERO]] :
// CHECK:       %[[CAST:.+]] = arith.index_cast %[[SIZE]] :
// CHECK:       %[[TEST:.+]] = arith.cmpi eq, %[[CAST]], %[[FOUR]] : i64
// CHECK:       cf.assert %[[TEST]], "a tensor does not have the shape that the model expects"
func.func @expected_shape_is_checked_at_run_time(%x: !torch.vtensor<[?,3],f32>) {
  %int4 = torch.constant.int 4
  %int3 = torch.constant.int 3
  %none = torch.constant.none
  %list_4_3 = torch.prim.ListConstruct %int4, %int3 : (!torch.int, !torch.int) -> !torch.list<int>
  torch.aten._assert_tensor_metadata %x, %list_4_3, %none, %none, %none, %none
      : !torch.vtensor<[?,3],f32>, !torch.list<int>, !torch.none, !torch.none, !torch.none, !torch.none
  return
}

// -----

func.func @size_of_rank_zero(%x: !torch.vtensor<[],f32>) {
  %int0 = torch.constant.int 0
  // expected-error @below {{a tensor of rank 0 has no sizes}}
  %y = torch.aten.size.int %x, %int0 : !torch.vtensor<[],f32>, !torch.int -> !torch.int
  return
}

// -----

func.func @item_of_several_elements(%x: !torch.vtensor<[2],f32>) {
  // expected-error @below {{only a tensor with one element can become a number}}
  %y = torch.aten.item %x : !torch.vtensor<[2],f32> -> !torch.float
  return
}

// -----

func.func @number_divided_by_zero(%n: !torch.int) {
  %int0 = torch.constant.int 0
  // expected-error @below {{division by zero}}
  %y = torch.aten.floordiv.int %n, %int0 : !torch.int, !torch.int -> !torch.int
  return
}

// -----

func.func @negative_integer_exponent(%n: !torch.int) {
  %int-1 = torch.constant.int -1
  // expected-error @below {{an integer power needs an exponent that is not negative}}
  %y = torch.operator "torch.aten.pow.int"(%n, %int-1) : (!torch.int, !torch.int) -> !torch.int
  return
}

// -----

func.func @greatest_of_no_numbers() {
  %empty = torch.prim.ListConstruct : () -> !torch.list<int>
  // expected-error @below {{the list is empty}}
  %y = torch.prim.max.self_int %empty : !torch.list<int> -> !torch.int
  return
}

// -----

func.func @constant_outside_its_range() {
  %int1 = torch.constant.int 1
  %int2 = torch.constant.int 2
  %int9 = torch.constant.int 9
  %int10 = torch.constant.int 10
  // expected-error @below {{below its least value, 2}}
  torch.aten.sym_constrain_range %int1, %int2, %int9 : !torch.int, !torch.int, !torch.int
  // expected-error @below {{above its greatest value, 9}}
  torch.aten.sym_constrain_range %int10, %int2, %int9 : !torch.int, !torch.int, !torch.int
  return
}

// -----

func.func @tensor_that_the_model_does_not_expect(%x: !torch.vtensor<[3],f32>) {
  %none = torch.constant.none
  %int4 = torch.constant.int 4
  // expected-error @below {{the model expects}}
  torch.aten._assert_tensor_metadata %x, %none, %none, %int4, %none, %none
      : !torch.vtensor<[3],f32>, !torch.none, !torch.none, !torch.int, !torch.none, !torch.none
  %list_4 = torch.prim.ListConstruct %int4 : (!torch.int) -> !torch.list<int>
  // expected-error @below {{a tensor does not have the shape that the model expects}}
  torch.aten._assert_tensor_metadata %x, %list_4, %none, %none, %none, %none
      : !torch.vtensor<[3],f32>, !torch.list<int>, !torch.none, !torch.none, !torch.none, !torch.none
  return
}
