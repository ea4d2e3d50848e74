// RUN: torchlin-opt %s --convert-torch-to-linalg=guards=false --torchlin-schedule-cpu='features=avx2,fma print-plan' | FileCheck %s

// The rows are read from the table, and the mean is the epilogue.
// CHECK-LABEL: // mean_of_bags:
// CHECK-NOT:   {{elementwise|look_up}} {{.*}}gather
// CHECK:       segments {{.*}} sum {{.*}} + gather, {{.*}}div
func.func @mean_of_bags(%table: !torch.vtensor<[1000,64],f32>, %ids: !torch.vtensor<[?],si64>, %offsets: !torch.vtensor<[30],si64>)
    -> !torch.vtensor<[30,64],f32> {
  %false = torch.constant.bool false
  %mean = torch.constant.int 1
  %none = torch.constant.none
  %int-1 = torch.constant.int -1
  %y:4 = torch.aten._embedding_bag %table, %ids, %offsets, %false, %mean, %false, %none, %false, %int-1
      : !torch.vtensor<[1000,64],f32>, !torch.vtensor<[?],si64>, !torch.vtensor<[30],si64>, !torch.bool, !torch.int, !torch.bool, !torch.none, !torch.bool, !torch.int
      -> !torch.vtensor<[30,64],f32>, !torch.vtensor<[?],si64>, !torch.vtensor<[?],si64>, !torch.vtensor<[?],si64>
  return %y#0 : !torch.vtensor<[30,64],f32>
}

// CHECK-LABEL: // buckets: 1 step
// CHECK:       search {{.*}}:i32{{.*}} + cast
func.func @buckets(%values: !torch.vtensor<[?],f32>, %edges: !torch.vtensor<[100],f32>) -> !torch.vtensor<[?],si32> {
  %true = torch.constant.bool true
  %y = torch.aten.bucketize.Tensor %values, %edges, %true, %true
      : !torch.vtensor<[?],f32>, !torch.vtensor<[100],f32>, !torch.bool, !torch.bool -> !torch.vtensor<[?],si32>
  return %y : !torch.vtensor<[?],si32>
}

// The image is first copied with its channels last.
// CHECK-LABEL: // aligned:
// CHECK-NOT:   general
// CHECK:       copy {{.*}}:f32[40,48,64]
// CHECK:       regions {{.*}}:f32[50,64,7,7] {{.*}} sum {{.*}} + div
func.func @aligned(%x: !torch.vtensor<[1,64,40,48],f32>, %boxes: !torch.vtensor<[50,4],f32>, %images: !torch.vtensor<[50],si64>)
    -> !torch.vtensor<[50,64,7,7],f32> attributes {torch.onnx_meta.opset_version = 19 : si64} {
  %y = torch.operator "onnx.RoiAlign"(%x, %boxes, %images) {torch.onnx.output_height = 7 : si64, torch.onnx.output_width = 7 : si64}
      : (!torch.vtensor<[1,64,40,48],f32>, !torch.vtensor<[50,4],f32>, !torch.vtensor<[50],si64>) -> !torch.vtensor<[50,64,7,7],f32>
  return %y : !torch.vtensor<[50,64,7,7],f32>
}

// The indices are read once. The reduction is over one flag for each task.
// CHECK-LABEL: // elements: 2 steps
// CHECK-NEXT:  gather {{.*}}:f32[200,100], [[FLAGS:t[0-9]+]]:i32
// CHECK-NEXT:  reduce {{.*}} <- [[FLAGS]]
func.func @elements(%x: !torch.vtensor<[200,30],f32>, %at: !torch.vtensor<[200,100],si64>) -> !torch.vtensor<[200,100],f32> {
  %int1 = torch.constant.int 1
  %false = torch.constant.bool false
  %y = torch.aten.gather %x, %int1, %at, %false
      : !torch.vtensor<[200,30],f32>, !torch.int, !torch.vtensor<[200,100],si64>, !torch.bool -> !torch.vtensor<[200,100],f32>
  return %y : !torch.vtensor<[200,100],f32>
}
