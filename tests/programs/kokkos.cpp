// Labels its work in each way that Kokkos has, and counts the fences that Kokkos adds for a tool.

#include <Kokkos_Core.hpp>
#include <Kokkos_Profiling_ProfileSection.hpp>

#include <cstdio>

static int fences;

// Takes the place of the library's own, which it calls around each kernel if a tool wants that.
void Kokkos::fence() { fences++; }

int main(int argc, char** argv) {
  Kokkos::ScopeGuard kokkos(argc, argv);
  Kokkos::View<int*> a("a", 100), b("b", 100);
  Kokkos::deep_copy(b, a);

  int sum = 0, before = fences;
  for (int step = 0; step < 3; step++) {
    Kokkos::Profiling::pushRegion("step");
    Kokkos::parallel_for("fill", 100, [=](int i) { a(i) = i; });
    Kokkos::parallel_reduce("sum", 100, [=](int i, int& part) { part += a(i); }, sum);
    Kokkos::Profiling::popRegion();
  }
  std::printf("sum=%d fences=%d\n", sum, fences - before);

  Kokkos::Profiling::ProfilingSection section("section");
  for (int i = 0; i < 2; i++) {
    section.start();
    section.stop();
  }
  Kokkos::Profiling::markEvent("done");
}
