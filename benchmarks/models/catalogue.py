"""The models that the benchmark runs from ONNX files, by kind."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.harness.detections import detection_error
from benchmarks.harness.records import Case
from benchmarks.harness.reference import Arrays, relative_error
from benchmarks.models import (
    detection,
    images,
    segmentation,
    selecting,
    sparse,
    speech,
    text,
    video,
)
from benchmarks.models.writers import Writer, downloaded, dynamically_quantized, exported, quantized


@dataclass(frozen=True)
class Model:
    about: str
    write: Writer
    is_pretrained: bool = False
    #: The model of which this is another form. The headline counts them as one.
    form_of: str = ""
    #: For ONNX Runtime's transformer optimizer: the model's type, its heads and its width.
    transformer: tuple[str, int, int] | None = None
    #: How the results of a lower precision are compared with the exact ones.
    rough_error: Callable[[Arrays, Arrays], float | None] = relative_error


_legacy = functools.partial(exported, legacy=True)

_CONVOLUTIONAL = {
    "resnet50": Model("ResNet-50", exported(images.resnet50), is_pretrained=True),
    "resnet50_batch8": Model(
        "ResNet-50, at batch 8",
        exported(functools.partial(images.resnet50, batch=8)),
        is_pretrained=True,
        form_of="resnet50",
    ),
    "mobilenet_v2": Model("MobileNetV2", exported(images.mobilenet_v2)),
    "efficientnet": Model("EfficientNet-B0", _legacy(images.efficientnet)),
    "convnext": Model("ConvNeXt-Atto", _legacy(images.convnext)),
    "densenet": Model("DenseNet-121, cut down to 2 of its 4 blocks", _legacy(images.densenet)),
    "video_resnet": Model("R(2+1)D-18, on 8 frames", exported(video.video_resnet)),
    "unet": Model("A U-Net, cut down to 3 levels, on 128 x 128", exported(segmentation.unet)),
    "yolo": Model("YOLOv8n, with cut-down blocks and heads, on 320 x 320", _legacy(detection.yolo)),
    "yolo_detections": Model(
        "`yolo`, with the decoding of boxes and the suppression of 100 candidates",
        _legacy(detection.yolo_detections),
        form_of="yolo",
        rough_error=detection_error,
    ),
}
_TRANSFORMERS = {
    "minilm": Model(
        "all-MiniLM-L6-v2, on 128 tokens",
        exported(text.minilm),
        is_pretrained=True,
        transformer=("bert", 12, 384),
    ),
    "minilm_sentences": Model(
        "Its published ONNX file, at batch 32: sentences of 6 to 48 tokens, padded",
        downloaded("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", text.sentences),
        is_pretrained=True,
        form_of="minilm",
        transformer=("bert", 12, 384),
    ),
    "distilgpt2": Model(
        "DistilGPT2, on 64 tokens",
        exported(text.distilgpt2),
        is_pretrained=True,
        transformer=("gpt2", 12, 768),
    ),
    "deberta": Model(
        "DeBERTa-v3-xsmall, cut down to 2 of its 12 layers and a small vocabulary, on 128 tokens",
        _legacy(text.deberta),
        transformer=("bert", 6, 384),
    ),
    "vit": Model(
        "ViT-B/16", exported(images.vit), is_pretrained=True, transformer=("vit", 12, 768)
    ),
    "swin": Model(
        "Swin-T, cut down to 8 of its 12 blocks", _legacy(images.swin), transformer=("swin", 0, 0)
    ),
    "whisper_encoder": Model(
        "The encoder of whisper-tiny, on 30 s of sound",
        exported(speech.whisper_encoder),
        is_pretrained=True,
        transformer=("bart", 6, 384),
    ),
    "wav2vec2": Model(
        "wav2vec2-base, cut down to 2 of its 12 layers, on 2 s of sound",
        _legacy(speech.wav2vec2),
        transformer=("bert", 12, 768),
    ),
}
_IRREGULAR = {
    "piper": Model(
        "A Piper voice's published ONNX file, on one sentence",
        downloaded(*speech.VOICE, speech.phonemes),
        is_pretrained=True,
    ),
    "bilstm": Model("A bidirectional LSTM of 2 layers, on 64 tokens", _legacy(text.bilstm)),
    "dlrm_gather": Model(
        "DLRM, cut down to 8 tables of 10,000 rows, at batch 128", exported(sparse.dlrm_gather)
    ),
    "dlrm": Model(
        "`dlrm_gather` with `EmbeddingBag`, which is exported as a `Loop`, at batch 128",
        _legacy(sparse.dlrm),
        form_of="dlrm_gather",
    ),
    "graphsage": Model("GraphSAGE, on 2,708 nodes and 10,556 edges", _legacy(sparse.graphsage)),
}
_SELECTING = {
    "dgcnn": Model("DGCNN, cut down to 3 layers, on 1,024 points", _legacy(selecting.dgcnn)),
    "faster_rcnn": Model(
        "Faster R-CNN with a small backbone and 100 regions, on 384 x 384",
        _legacy(selecting.faster_rcnn),
    ),
    "experts": Model("Two layers of 8 experts, on 256 tokens", _legacy(selecting.experts)),
    "nerf": Model("NeRF with a small field, on 512 rays", _legacy(selecting.nerf)),
    "superpoint": Model(
        "SuperPoint with a small backbone and 256 keypoints, on 240 x 320",
        _legacy(selecting.superpoint),
    ),
    "pillars": Model("PointPillars, cut down, on 20,000 points", _legacy(selecting.pillars)),
}
_INT8 = {
    "resnet50_int8": Model("ResNet-50", quantized(exported(images.resnet50)), is_pretrained=True),
    "mobilenet_v2_int8": Model(
        "MobileNetV2", quantized(_legacy(images.mobilenet_v2_torch_padding))
    ),
    "video_resnet_int8": Model("R(2+1)D-18, on 8 frames", quantized(exported(video.video_resnet))),
    "mpnet_int8": Model(
        "MPNet-base, on 128 tokens, quantized dynamically with its attention",
        dynamically_quantized(_legacy(text.mpnet)),
    ),
}

_KINDS = {
    "convolutional": _CONVOLUTIONAL,
    "transformers": _TRANSFORMERS,
    "irregular": _IRREGULAR,
    "selecting": _SELECTING,
    "int8": _INT8,
}
MODELS = {name: model for models in _KINDS.values() for name, model in models.items()}
CASES = {
    name: Case(
        kind,
        f"{model.about}; {'pretrained' if model.is_pretrained else 'seeded'} weights",
        model.form_of or name,
    )
    for kind, models in _KINDS.items()
    for name, model in models.items()
}
