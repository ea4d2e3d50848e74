/* Prints the five likeliest classes of an image, with their scores.
 *
 *   torchlin compile resnet50.onnx -o net.so
 *   cc -I. examples/classify.c net.so -Wl,-rpath,'$ORIGIN' -o classify
 *   ./classify cat.ppm [THREADS [WEIGHTS]]
 *
 * WEIGHTS is the archive of a library that was compiled with --weights.
 * The image is a binary PPM of the size that the model takes. The model takes
 * float32[1,3,height,width], normalized as for ImageNet, and gives float32[1,classes].
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "net.h"

static const float MEAN[3] = {0.485f, 0.456f, 0.406f}, DEVIATION[3] = {0.229f, 0.224f, 0.225f};

/* Gives the image's three planes, and fills in its height and width. NULL if it is no such file. */
static float *read_image(const char *path, int64_t sizes[4]) {
  FILE *file = fopen(path, "rb");
  if (!file) return NULL;
  int width, height, most;
  float *planes = NULL;
  if (fscanf(file, "P6 %5d %5d %3d", &width, &height, &most) == 3 && fgetc(file) != EOF &&
      width > 0 && height > 0 && most == 255) {
    size_t pixels = (size_t)width * height;
    sizes[2] = height;
    sizes[3] = width;
    planes = malloc(3 * pixels * sizeof *planes);
    for (size_t n = 0; planes && n < 3 * pixels; n++) {
      int level = fgetc(file), plane = n % 3;
      if (level == EOF) {
        free(planes);
        planes = NULL;
        break;
      }
      planes[plane * pixels + n / 3] = (level / 255.0f - MEAN[plane]) / DEVIATION[plane];
    }
  }
  fclose(file);
  return planes;
}

/* Prints the best scores, and strikes each out once it is printed. */
static void print_best(float *scores, int64_t classes) {
  for (int place = 0; place < 5 && place < classes; place++) {
    int64_t best = 0;
    for (int64_t n = 1; n < classes; n++)
      if (scores[n] > scores[best]) best = n;
    printf("%lld %.9g\n", (long long)best, scores[best]);
    scores[best] = -3e38f;
  }
}

int main(int count, char **arguments) {
  const torchlin_port *ports;
  if (net_outputs(&ports) != 1 || ports[0].rank != 2 || strcmp(ports[0].dtype, "float32")) {
    fprintf(stderr, "error: the model must give float32[1,classes]\n");
    return 1;
  }
  int64_t sizes[4] = {1, 3, 0, 0};
  float *planes = count > 1 ? read_image(arguments[1], sizes) : NULL;
  if (!planes) {
    fprintf(stderr, "usage: classify IMAGE.ppm [THREADS [WEIGHTS.irpa]]\n");
    return 2;
  }

  torchlin_tensor image = {"float32", 4, sizes, planes}, scores;
  torchlin_error error;
  net_model *model;
  int threads = count > 2 ? atoi(arguments[2]) : 0;
  int failed = net_open_weights(&model, threads, count > 3 ? arguments[3] : NULL, &error) ||
               net_call(model, &image, 1, &scores, 1, &error);
  if (failed) {
    fprintf(stderr, "error: %s\n", error.text);
  } else {
    print_best(scores.data, scores.sizes[1]);
    net_release(&scores, 1);
  }
  net_close(model);
  free(planes);
  return failed;
}
