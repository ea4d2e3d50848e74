// RUN: torchlin-opt %s --load-patterns %root/examples/passes.py --torchlin-keep-as-calls=ops=aten.gelu,aten.cat --convert-torch-to-linalg --fast-math=flags=nnan | FileCheck %s

// Ops that are alike share a declaration. What a call cannot carry is noted on it.
// CHECK-LABEL: func @main
// CHECK:       %[[A:.+]] = call @aten_gelu(%arg0)
// CHECK:       %[[B:.+]] = call @aten_gelu(%[[A]])
// CHECK:       %[[C:.+]] = call @[[TANH:aten_gelu_.+]](%[[B]])
// CHECK:       %[[D:.+]] = linalg.generic {{.*}} ins(%[[C]]
// CHECK:         arith.negf {{.*}} fastmath<nnan>
// CHECK:       call @aten_cat(%[[D]], %arg0, %c0_i64)
// CHECK:       func private @aten_gelu(tensor<2xf32>) -> tensor<2xf32> attributes {torchlin.op = "aten.gelu", torchlin.operands = [0, "none"]}
// CHECK:       func private @[[TANH]]({{.*}} torchlin.operands = [0, "tanh"]}
// CHECK:       func private @aten_cat(tensor<2xf32>, tensor<2xf32>, i64) -> tensor<4xf32> {{.*}} torchlin.operands = {{\[\[}}0, 1], 2]}
!t = !torch.vtensor<[2],f32>
func.func @main(%x: !t) -> !torch.vtensor<[4],f32> {
  %none = torch.constant.str "none"
  %tanh = torch.constant.str "tanh"
  %int0 = torch.constant.int 0
  %a = torch.aten.gelu %x, %none : !t, !torch.str -> !t
  %b = torch.aten.gelu %a, %none : !t, !torch.str -> !t
  %c = torch.aten.gelu %b, %tanh : !t, !torch.str -> !t
  %d = torch.aten.neg %c : !t -> !t
  %both = torch.prim.ListConstruct %d, %x : (!t, !t) -> !torch.list<vtensor>
  %y = torch.aten.cat %both, %int0 : !torch.list<vtensor>, !torch.int -> !torch.vtensor<[4],f32>
  return %y : !torch.vtensor<[4],f32>
}
