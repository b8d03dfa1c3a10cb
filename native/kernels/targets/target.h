/* Enable instructions for part of a file, so that the build needs no flag that assumes a CPU. */
#include "kernels/kernel.h"

#define PRAGMA(text) _Pragma(#text)

#ifdef __clang__
#define BEGIN_TARGET(features) \
    PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define END_TARGET PRAGMA(clang attribute pop)
#else
#define BEGIN_TARGET(features) PRAGMA(GCC push_options) PRAGMA(GCC target(features))
#define END_TARGET PRAGMA(GCC pop_options)
#endif
