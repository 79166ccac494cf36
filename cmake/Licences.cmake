# Gathers in the folder ${licences} the licences of others' code that our binaries hold, from its own packages.
set(licences ${PROJECT_BINARY_DIR}/licences)
file(REMOVE_RECURSE ${licences})
file(MAKE_DIRECTORY ${licences})

# tw_licence(NAME GLOBS...): the files that match, as NAME.txt. Of a header, only its opening comment.
function(tw_licence name)
  file(GLOB files LIST_DIRECTORIES false ${ARGN})
  if(NOT files)
    message(WARNING "No licence of ${name} was found. Add it before you pass this build on.")
  endif()
  foreach(path IN LISTS files)
    file(READ ${path} text)
    if(path MATCHES "\\.h(pp)?$")
      string(FIND "${text}" "\n#" end)
      string(SUBSTRING "${text}" 0 ${end} text)
    endif()
    file(APPEND ${licences}/${name}.txt "${text}\n")
  endforeach()
endfunction()

# tw_library_licence(NAME DEBIAN_PACKAGE): from the release that was fetched, or else the system's package.
function(tw_library_licence name package)
  if(${name}_SOURCE_DIR)
    tw_licence(${name} ${${name}_SOURCE_DIR}/LICENSE ${${name}_SOURCE_DIR}/LICENSE.*)
  else()
    tw_licence(${name} /usr/share/doc/${package}/copyright /usr/share/licenses/${name}*/*
                       /usr/share/licenses/lib${name}*/*)
  endif()
endfunction()

if(TILEWRIGHT_PIP_LIBRARIES)
  tw_licence(fmt ${TW_FMT_HEADERS}/fmt/format.h)
  # The package has the terms under its packager's name, and the header names the author.
  tw_licence(nlohmann_json ${TW_JSON_HEADERS}/nlohmann/json.hpp ${TW_JSON_HEADERS}/../../nlohmann_json-*/licenses/*)
else()
  tw_library_licence(fmt libfmt-dev)
  tw_library_licence(nlohmann_json nlohmann-json3-dev)
endif()
if(TARGET tilewright_cli)
  tw_library_licence(cli11 libcli11-dev)
endif()
