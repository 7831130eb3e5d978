#include "allot/server/engine/build_info.h"

namespace allot::server {

const char* GetVersion() { return ALLOT_VERSION; }

}  // namespace allot::server
