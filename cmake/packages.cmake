# Names every missing dependency in one message, where find_package would stop at the first.
# scripts/packages.sh installs the same packages.
function(moesim_check_packages)
  find_package(Boost 1.74 CONFIG QUIET COMPONENTS program_options)
  find_package(fmt QUIET)
  find_package(nlohmann_json 3.10 QUIET)
  find_package(hwy CONFIG QUIET)
  find_package(Eigen3 3.4 QUIET NO_MODULE)
  find_package(TBB QUIET)
  find_package(yaml-cpp QUIET)
  find_package(ZLIB QUIET)
  find_library(CSV_LIBRARY csv)
  find_path(DATE_INCLUDE_DIR date/date.h)
  find_file(CHART_JS chart.min.js PATHS /usr/share/javascript/chart.js
            DOC "Chart.js 3, as in Debian's libjs-chart.js")
  set(variables Boost_FOUND fmt_FOUND nlohmann_json_FOUND hwy_FOUND Eigen3_FOUND TBB_FOUND
                yaml-cpp_FOUND ZLIB_FOUND CSV_LIBRARY DATE_INCLUDE_DIR CHART_JS)
  set(packages libboost-program-options-dev libfmt-dev nlohmann-json3-dev libhwy-dev libeigen3-dev
               libtbb-dev libyaml-cpp-dev zlib1g-dev libcsv-dev libhowardhinnant-date-dev
               libjs-chart.js)
  if(SKBUILD)
    find_package(Python QUIET COMPONENTS Interpreter Development.Module)
    list(APPEND variables Python_FOUND)
    list(APPEND packages python3-dev)
  endif()

  set(missing "")
  foreach(variable package IN ZIP_LISTS variables packages)
    if(NOT ${variable})
      string(APPEND missing " ${package}")
    endif()
  endforeach()
  if(missing)
    message(FATAL_ERROR "moesim needs packages that are missing or too old. On Debian or Ubuntu:\n"
                        "  sudo apt install${missing}")
  endif()
endfunction()

moesim_check_packages()
