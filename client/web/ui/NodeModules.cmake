# Runs `${NPM} ci` in ROOT unless the lock file is unchanged. All build directories share the result.
file(SHA256 ${ROOT}/package-lock.json lock_digest)
set(stamp ${ROOT}/node_modules/.installed-${lock_digest})
if(NOT EXISTS ${stamp})
  execute_process(COMMAND ${NPM} ci --include=dev --ignore-scripts --no-audit --no-fund --loglevel=error
                  WORKING_DIRECTORY ${ROOT} COMMAND_ERROR_IS_FATAL ANY)
  file(TOUCH ${stamp})
endif()
