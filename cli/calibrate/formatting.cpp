// Debian ships fmt only as a shared library, which a GPU node may lack. This is a copy to link in.
#undef FMT_SHARED
#define FMT_HEADER_ONLY
#include <fmt/format.h>
