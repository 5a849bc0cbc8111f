#pragma once

// Each plot is an <svg> that takes its colours from the page's classes; empty if there is nothing to show.

#include "agent/report/page.hpp"

namespace sfit {

std::string plot_use(const std::vector<Run>& runs, Resource resource);
std::string plot_failures(const std::vector<Run>& runs);
std::string plot_calibration(const std::vector<CalibrationBand>& bands);

} // namespace sfit
