"""Seven models that are mostly products and convolutions. The tests compile them too."""

from benchmarks.models.images import mobilenet_v2, resnet50, vit
from benchmarks.models.speech import whisper_encoder
from benchmarks.models.text import distilgpt2, minilm
from benchmarks.models.video import video_resnet

DENSE = {
    build.__name__: build
    for build in (resnet50, minilm, distilgpt2, vit, whisper_encoder, mobilenet_v2, video_resnet)
}
