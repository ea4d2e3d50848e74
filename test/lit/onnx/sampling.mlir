// RUN: torchlin-opt %s --convert-torch-to-linalg --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @image_of_each_region_is_checked
// CHECK:       cf.assert %{{.+}}, "an index is out of range
// CHECK:       %[[Y:.+]] = linalg.generic {{.*}} outs(%{{.+}} : tensor<5x3x1x1xf32>)
// CHECK:         scf.for
// CHECK:       return %[[Y]]
func.func @image_of_each_region_is_checked(%x: !torch.vtensor<[1,3,8,8],f32>, %boxes: !torch.vtensor<[5,4],f32>, %images: !torch.vtensor<[5],si64>) -> !torch.vtensor<[5,3,1,1],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %y = torch.operator "onnx.RoiAlign"(%x, %boxes, %images)
      : (!torch.vtensor<[1,3,8,8],f32>, !torch.vtensor<[5,4],f32>, !torch.vtensor<[5],si64>) -> !torch.vtensor<[5,3,1,1],f32>
  return %y : !torch.vtensor<[5,3,1,1],f32>
}

// -----

func.func @grid_with_three_coordinates_for_an_image(%x: !torch.vtensor<[1,3,8,8],f32>, %grid: !torch.vtensor<[1,2,2,3],f32>) -> !torch.vtensor<[1,3,2,2],f32>
    attributes {torch.onnx_meta.opset_version = 19 : si64} {
  // expected-error @below {{the coordinates of a point and the spatial axes differ: 3 and 2}}
  %y = torch.operator "onnx.GridSample"(%x, %grid)
      : (!torch.vtensor<[1,3,8,8],f32>, !torch.vtensor<[1,2,2,3],f32>) -> !torch.vtensor<[1,3,2,2],f32>
  return %y : !torch.vtensor<[1,3,2,2],f32>
}
