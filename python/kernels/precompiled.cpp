#define FOVEAL_ELSEWHERE
#include <foveal/export/precompiled.hpp>
