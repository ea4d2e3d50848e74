/* Uses a library as a server would. Each scene exits with 0 if all went well.
 *
 * The model is y = x + x for float32[n], as net.so beside this program.
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "net.h"

#define EXPECT(x) ((x) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #x), exit(1)))

enum { LARGE = 200000 };
static float ones[LARGE];
static net_model *model;
static torchlin_error shared_error;
static const char *root = "";

/* The library finds /proc and /sys under root. */
FILE *fopen(const char *path, const char *mode) {
  char moved[8192];
  snprintf(moved, sizeof moved, "%s%s", root, path);
  return fopen64(moved, mode);
}

static int entries(const char *path) {
  int count = -2;
  DIR *folder = opendir(path);
  while (readdir(folder)) count++;
  closedir(folder);
  return count;
}

/* Gives 1 for the right answer, 0 for an error, and exits for a wrong one. */
static int doubles(int64_t size, const char *dtype) {
  torchlin_tensor x = {dtype, 1, &size, ones}, y;
  if (net_call(model, &x, 1, &y, 1, &shared_error)) return 0;
  EXPECT(y.sizes[0] == size && ((float *)y.data)[0] == 2 && ((float *)y.data)[size - 1] == 2);
  net_release(&y, 1);
  return 1;
}

static void *call_often(void *is_wrong) {
  for (int n = 0; n < 20000; n++)
    EXPECT(is_wrong ? !doubles(3, "int8") : doubles(n % 500 ? 1 + n % 9 : LARGE, "float32"));
  return NULL;
}

/* Right and wrong calls share one error, while children are forked that call with workers. */
static void threads(void) {
  pthread_t callers[4];
  EXPECT(!net_open(&model, 2, NULL));
  int own = entries("/proc/self/task");
  for (int n = 0; n < 4; n++) pthread_create(callers + n, NULL, call_often, n % 2 ? ones : NULL);
  for (int n = 0, status; n < 20; n++) {
    if (!fork()) {
      alarm(300);
      if (n % 2) EXPECT(doubles(LARGE, "float32") && entries("/proc/self/task") == own);
      net_close(model);
      _exit(0);
    }
    EXPECT(wait(&status) > 0 && status == 0);
  }
  for (int n = 0; n < 4; n++) pthread_join(callers[n], NULL);
  net_close(model);
}

/* Prints the threads that a count of 0 gives. */
static void quota(const char *folder) {
  int files = entries("/proc/self/fd");
  root = folder;
  EXPECT(!net_open(&model, 0, NULL) && entries("/proc/self/fd") == files);
  printf("%d", entries("/proc/self/task"));
}

/* With less and less memory, and then more again, each step works or says that it lacks memory. */
static void memory(void) {
  struct rlimit limit;
  int failures = 0;
  getrlimit(RLIMIT_AS, &limit);
  for (int step = -160; step <= 160; step++) {
    limit.rlim_cur = abs(step) * 200000;
    setrlimit(RLIMIT_AS, &limit);
    if (net_open(&model, 2, &shared_error) || !doubles(LARGE, "float32")) {
      EXPECT(strstr(shared_error.text, "out of memory") && abs(step) < 160);
      failures++;
    }
    net_close(model);
  }
  EXPECT(failures);
}

/* Another library is loaded, used and unloaded many times. */
static void reload(const char *path) {
  for (int n = 0; n < 50; n++) {
    void *library = dlopen(path, RTLD_NOW);
    int (*open_it)(net_model **, int64_t, torchlin_error *);
    void (*close_it)(net_model *);
    EXPECT(library);
    *(void **)&open_it = dlsym(library, "net_open");
    *(void **)&close_it = dlsym(library, "net_close");
    EXPECT(open_it != net_open && !open_it(&model, 2, NULL));
    close_it(model);
    EXPECT(!dlclose(library) && !dlopen(path, RTLD_NOW | RTLD_NOLOAD));
  }
}

int main(int count, char **arguments) {
  for (int n = 0; n < LARGE; n++) ones[n] = 1;
  if (!strcmp(arguments[1], "threads")) threads();
  else if (!strcmp(arguments[1], "memory")) memory();
  else if (!strcmp(arguments[1], "quota")) quota(arguments[count - 1]);
  else reload(arguments[count - 1]);
  return 0;
}
