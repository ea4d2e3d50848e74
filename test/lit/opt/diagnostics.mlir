// RUN: torchlin-opt %s --convert-torch-to-linalg --split-input-file --verify-diagnostics | FileCheck %s

func.func @every_refusal_is_reported(%x: !torch.vtensor<[2,2],f32>) -> !torch.vtensor<[2,2],f32> {
  // expected-error @+1 {{mylib.first on f32[2,2]: no pattern for this op}}
  %a = torch.operator "torch.mylib.first"(%x) : (!torch.vtensor<[2,2],f32>) -> !torch.vtensor<[2,2],f32>
  // expected-error-re @below {{mylib.second on f32[{{[0-9,]+}}]}}
  %b = torch.operator "torch.mylib.second"(%a) : (!torch.vtensor<[2,2],f32>) -> !torch.vtensor<[2,2],f32>
  return %b : !torch.vtensor<[2,2],f32>
}

// -----

func.func @malformed() {
  return %missing : f32 // expected-error {{undeclared SSA value}}
}

// -----

// CHECK-LABEL: func @a_later_part_is_still_converted(%arg0: tensor<2xf32>)
func.func @a_later_part_is_still_converted(%x: !torch.vtensor<[2],f32>) -> !torch.vtensor<[2],f32> {
  return %x : !torch.vtensor<[2],f32>
}
