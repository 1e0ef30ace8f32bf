// Stand-ins for what the C library has gained since 2.34, the version of RHEL 9, and that the
// static C++ runtime calls. With them, a build on Debian 12 starts there and on Ubuntu 22.04.
#include <dlfcn.h>
#include <link.h>
#include <sys/random.h>

#include <cmath>
#include <cstdint>
#include <cstdlib>

// NOLINTBEGIN: the linker's --wrap sets these names, and the C library these types.
extern "C" {

std::uint32_t __wrap_arc4random() {
  std::uint32_t bits = 0;
  if (getrandom(&bits, sizeof(bits), 0) != sizeof(bits)) std::abort();
  return bits;
}

double __wrap_hypot(double a, double b) { return static_cast<double>(hypotl(a, b)); }
float __wrap_hypotf(float a, float b) { return static_cast<float>(hypotl(a, b)); }

#ifdef DLFO_STRUCT_HAS_EH_DBASE
// The unwinder asks where the frame tables of the code at an address are.
int __wrap__dl_find_object(void* address, dl_find_object* found) {
  *found = {.dlfo_map_start = address};
  const auto search = [](dl_phdr_info* object, std::size_t /*size*/, void* data) {
    auto* result = static_cast<dl_find_object*>(data);
    const auto wanted = reinterpret_cast<std::uintptr_t>(result->dlfo_map_start);
    int holds = 0;
    for (int i = 0; i < object->dlpi_phnum; ++i) {
      const auto& segment = object->dlpi_phdr[i];
      const std::uintptr_t start = object->dlpi_addr + segment.p_vaddr;
      if (i == 0) result->dlfo_eh_frame = nullptr;
      if (segment.p_type == PT_GNU_EH_FRAME) result->dlfo_eh_frame = reinterpret_cast<void*>(start);
      if (segment.p_type == PT_LOAD && wanted - start < segment.p_memsz) holds = 1;
    }
    return holds;
  };
  return dl_iterate_phdr(search, found) == 1 ? 0 : -1;
}
#endif
}
// NOLINTEND
