# Language level, warnings and include path of every moesim target.
function(moesim_defaults target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>
                                              $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/compat>
                                              $<INSTALL_INTERFACE:include/moesim>)
  # No fused multiply-add: a seed gives the same bytes whichever instructions a CPU has.
  set(options -Wall -Wextra -Wshadow -Wno-missing-field-initializers -ffp-contract=off
              -fno-math-errno)
  if(MOESIM_WARNINGS_AS_ERRORS)
    list(APPEND options -Werror)
  endif()
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${options}>")

  # With CMAKE_UNITY_BUILD, the files of one folder compile as one unit.
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP "${group}")
  endforeach()
endfunction()

# The library moesim::<name>, from every .cpp in and below the calling folder but those that
# match EXCLUDE.
function(moesim_library name)
  cmake_parse_arguments(ARG "" "EXCLUDE" "PUBLIC;PRIVATE" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  if(ARG_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX "${ARG_EXCLUDE}")
  endif()
  add_library(moesim_${name} STATIC ${sources})
  add_library(moesim::${name} ALIAS moesim_${name})
  # The Python module links the same objects as the programs do.
  set_target_properties(moesim_${name} PROPERTIES EXPORT_NAME ${name} POSITION_INDEPENDENT_CODE ON)
  target_compile_options(moesim_${name} PRIVATE -fno-semantic-interposition)
  if(NOT MOESIM_PROGRAMS) # another project builds only what it links
    set_target_properties(moesim_${name} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
  target_link_libraries(moesim_${name} PUBLIC ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
  moesim_defaults(moesim_${name})
endfunction()

# Compiles the files that match the patterns into the target, as
# `std::span<const EmbeddedFile> moesim::<function>()`, so that the program needs no data folder.
function(moesim_embed target function)
  file(GLOB files CONFIGURE_DEPENDS ${ARGN})
  set(output ${CMAKE_CURRENT_BINARY_DIR}/embedded_${function}.cpp)
  set(script ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -DFUNCTION=${function} "-DFILES=${files}" -DOUTPUT=${output} -P ${script}
    DEPENDS ${files} ${script}
    VERBATIM)
  target_sources(${target} PRIVATE ${output})
endfunction()
