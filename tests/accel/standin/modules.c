/* A stand-in's module calls. */
#include "forward.h"

FORWARD_AS(MODULE(ModuleLoadData), ModuleLoadData)
FORWARD_AS(MODULE(ModuleUnload), ModuleUnload)
FORWARD_AS(MODULE(ModuleGetFunction), ModuleGetFunction)
FORWARD_AS(LAUNCH, ModuleLaunchKernel)
