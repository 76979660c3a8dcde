// This stands in for the part of Intel's GPU driver that migrates managed memory. Like that, it protects
// the memory, handles SIGSEGV without SA_ONSTACK, and passes other faults on to the handler before it.
#include <signal.h>
#include <stddef.h>
#include <sys/mman.h>

enum { Size = 4096 };

static char *page;
static struct sigaction earlier;

static void handle(int signal, siginfo_t *info, void *context) {
  if ((size_t)((char *)info->si_addr - page) >= Size) {
    earlier.sa_sigaction(signal, info, context);
    return;
  }
  mprotect(page, Size, PROT_READ | PROT_WRITE);
  page[0] = 42;
}

char *start(void) {
  struct sigaction action = {.sa_sigaction = handle, .sa_flags = SA_SIGINFO};
  sigaction(SIGSEGV, &action, &earlier);
  sigaction(SIGTERM, &action, NULL);
  page = mmap(NULL, Size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return page;
}
