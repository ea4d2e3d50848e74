/* Continues a prompt greedily, through a session that keeps the cache. Prints a token a line.
 *
 *   torchlin compile decoder.onnx --state cache -o net.so
 *   cc -I. examples/generate.c net.so -Wl,-rpath,'$ORIGIN' -o generate
 *   ./generate COUNT TOKEN...
 *
 * The model takes input_ids, and maybe attention_mask and position_ids, as Hugging Face's exports
 * do. It gives float32[1,tokens,vocabulary].
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "net.h"

enum { MOST_TOKENS = 4096, MOST_INPUTS = 3 };
static int64_t tokens[MOST_TOKENS], positions[MOST_TOKENS], mask[MOST_TOKENS];

static int fail(torchlin_error *error, const char *text) {
  snprintf(error->text, sizeof error->text, "%s", text);
  return 1;
}

/* Feeds the tokens from seen up to length, and appends the likeliest next one. */
static int step(net_session *session, int64_t seen, int64_t length, torchlin_error *error) {
  const torchlin_port *ports;
  int64_t count = net_inputs(&ports), fresh[2] = {1, length - seen}, all[2] = {1, length};
  if (count > MOST_INPUTS) return fail(error, "the model has other inputs: give --state cache");
  torchlin_tensor inputs[MOST_INPUTS], logits;
  for (int64_t n = 0; n < count; n++) {
    if (!strcmp(ports[n].name, "attention_mask"))
      inputs[n] = (torchlin_tensor){"int64", 2, all, mask};
    else if (!strcmp(ports[n].name, "position_ids"))
      inputs[n] = (torchlin_tensor){"int64", 2, fresh, positions + seen};
    else
      inputs[n] = (torchlin_tensor){"int64", 2, fresh, tokens + seen};
  }
  if (net_session_call(session, inputs, count, &logits, 1, error)) return 1;

  int fits = logits.rank == 3 && !strcmp(logits.dtype, "float32");
  if (fits) {
    int64_t vocabulary = logits.sizes[2], best = 0;
    const float *last = (const float *)logits.data + (logits.sizes[1] - 1) * vocabulary;
    for (int64_t n = 1; n < vocabulary; n++)
      if (last[n] > last[best]) best = n;
    tokens[length] = best;
  }
  net_release(&logits, 1);
  return fits ? 0 : fail(error, "the model must give float32[1,tokens,vocabulary]");
}

int main(int count, char **arguments) {
  int64_t length = count - 2, wanted = count > 2 ? atoi(arguments[1]) : -1;
  if (wanted < 0 || length + wanted > MOST_TOKENS) {
    fprintf(stderr, "usage: generate COUNT TOKEN..., with at most %d in all\n", MOST_TOKENS);
    return 2;
  }
  for (int64_t n = 0; n < MOST_TOKENS; n++) {
    tokens[n] = n < length ? atoll(arguments[2 + n]) : 0;
    positions[n] = n;
    mask[n] = 1;
  }

  torchlin_error error;
  net_model *model;
  net_session *session = NULL;
  int failed = net_open(&model, 0, &error) || net_session_open(&session, model, &error);
  for (int64_t seen = 0; !failed && wanted--; seen = length++) {
    failed = step(session, seen, length, &error);
    if (!failed) printf("%lld\n", (long long)tokens[length]);
  }
  if (failed) fprintf(stderr, "error: %s\n", error.text);
  net_session_close(session);
  net_close(model);
  return failed;
}
