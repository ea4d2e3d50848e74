// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=avx2,fma print-plan' --split-input-file | FileCheck %s
// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=avx512f,avx512bw,avx512vnni print-plan' --split-input-file | FileCheck %s --check-prefix=VNNI
// RUN: torchlin-opt %s --convert-torch-to-linalg --torchlin-schedule-cpu='features=neon,dotprod print-plan' --split-input-file | FileCheck %s --check-prefix=SDOT

// One step rounds the activations. The product has tiles for many rows, and streams for few.
// CHECK-LABEL: // in_bytes:
// CHECK-NEXT:  quantize t1:i8[?,1,40] <- input_0
// CHECK-NEXT:  matmul_w4 output_0:f32[?,16] <- t1, packed 288 B pmaddubsw 4x16 mc=192 nc=16 kc=32 gemv 2 streams ? tasks
// CHECK-NEXT:  weights:
// VNNI:        matmul_w4 {{.*}} vnni 6x16
// SDOT:        matmul_w4 {{.*}} sdot 6x8
func.func @in_bytes(%a: !torch.vtensor<[?,32],f32>)
    -> !torch.vtensor<[?,16],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %b = torch.vtensor.literal(dense<"0x000102030405060708090A0B0C0D0E0F101112131415161718191A1B1C1D1E1F202122232425262728292A2B2C2D2E2F303132333435363738393A3B3C3D3E3F404142434445464748494A4B4C4D4E4F505152535455565758595A5B5C5D5E5F606162636465666768696A6B6C6D6E6F707172737475767778797A7B7C7D7E7F808182838485868788898A8B8C8D8E8F909192939495969798999A9B9C9D9E9FA0A1A2A3A4A5A6A7A8A9AAABACADAEAFB0B1B2B3B4B5B6B7B8B9BABBBCBDBEBFC0C1C2C3C4C5C6C7C8C9CACBCCCDCECFD0D1D2D3D4D5D6D7D8D9DADBDCDDDEDFE0E1E2E3E4E5E6E7E8E9EAEBECEDEEEFF0F1F2F3F4F5F6F7F8F9FAFBFCFDFEFF"> : tensor<16x1x16xui8>) : !torch.vtensor<[16,1,16],ui8>
  %s = torch.vtensor.literal(dense<0.5> : tensor<16xf32>) : !torch.vtensor<[16],f32>
  %y = torch.operator "onnx.MatMulNBits"(%a, %b, %s)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.K = 32 : si64, torch.onnx.N = 16 : si64,
       torch.onnx.block_size = 32 : si64, torch.onnx.accuracy_level = 4 : si64}
      : (!torch.vtensor<[?,32],f32>, !torch.vtensor<[16,1,16],ui8>, !torch.vtensor<[16],f32>) -> !torch.vtensor<[?,16],f32>
  return %y : !torch.vtensor<[?,16],f32>
}

// -----

// Unless the model allows bytes, the activations stay floats.
// CHECK-LABEL: // in_floats:
// CHECK-NEXT:  matmul_w4 output_0:f32[12,16] <- input_0, packed 288 B fma 6x16 mc=12 nc=16 kc=32 1 task
// CHECK-NEXT:  weights:
func.func @in_floats(%a: !torch.vtensor<[12,32],f32>)
    -> !torch.vtensor<[12,16],f32> attributes {torch.onnx_meta.opset_version = 21 : si64} {
  %b = torch.vtensor.literal(dense<"0x000102030405060708090A0B0C0D0E0F101112131415161718191A1B1C1D1E1F202122232425262728292A2B2C2D2E2F303132333435363738393A3B3C3D3E3F404142434445464748494A4B4C4D4E4F505152535455565758595A5B5C5D5E5F606162636465666768696A6B6C6D6E6F707172737475767778797A7B7C7D7E7F808182838485868788898A8B8C8D8E8F909192939495969798999A9B9C9D9E9FA0A1A2A3A4A5A6A7A8A9AAABACADAEAFB0B1B2B3B4B5B6B7B8B9BABBBCBDBEBFC0C1C2C3C4C5C6C7C8C9CACBCCCDCECFD0D1D2D3D4D5D6D7D8D9DADBDCDDDEDFE0E1E2E3E4E5E6E7E8E9EAEBECEDEEEFF0F1F2F3F4F5F6F7F8F9FAFBFCFDFEFF"> : tensor<16x1x16xui8>) : !torch.vtensor<[16,1,16],ui8>
  %s = torch.vtensor.literal(dense<0.5> : tensor<16xf32>) : !torch.vtensor<[16],f32>
  %y = torch.operator "onnx.MatMulNBits"(%a, %b, %s)
      {torch.onnx_meta.domain = "com.microsoft", torch.onnx.K = 32 : si64, torch.onnx.N = 16 : si64,
       torch.onnx.block_size = 32 : si64, torch.onnx.accuracy_level = 0 : si64}
      : (!torch.vtensor<[12,32],f32>, !torch.vtensor<[16,1,16],ui8>, !torch.vtensor<[16],f32>) -> !torch.vtensor<[12,16],f32>
  return %y : !torch.vtensor<[12,16],f32>
}
