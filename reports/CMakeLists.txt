moesim_library(
  reports
  PUBLIC moesim::models $<TARGET_NAME_IF_EXISTS:moesim::hardware> $<TARGET_NAME_IF_EXISTS:moesim::sim>
         $<TARGET_NAME_IF_EXISTS:moesim::calibration> $<TARGET_NAME_IF_EXISTS:moesim::planning>)

find_file(CHART_JS chart.min.js PATHS /usr/share/javascript/chart.js REQUIRED
          DOC "Chart.js 3, as in Debian's libjs-chart.js")
moesim_embed(moesim_reports page_assets html/*.js html/*.css ${CHART_JS})
