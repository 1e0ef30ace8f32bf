moesim_library(reports PUBLIC moesim::calibration moesim::planning)
moesim_embed(moesim_reports starting_scenarios starting_scenario.json)

find_file(CHART_JS chart.min.js PATHS /usr/share/javascript/chart.js REQUIRED
          DOC "Chart.js 3, as in Debian's libjs-chart.js")
moesim_embed(moesim_reports page_assets html/*.js html/*.css ${CHART_JS})
