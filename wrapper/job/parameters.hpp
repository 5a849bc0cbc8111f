#pragma once

#include "policy/base/job.hpp"
#include "policy/base/text.hpp"

namespace sfit {

/// Gathers the numbers that a job is given, without its seeds, ids and secrets.
class ParameterSearch {
public:
    /// The arguments of a program, or of the script if `program` is empty.
    void take_arguments(std::string_view program, const Words& arguments);
    /// It does nothing unless the value is a number.
    void take(std::string_view name, std::string_view value);

    Parameters found() const;

private:
    Parameters found_;
    std::vector<double> ids_;
};

} // namespace sfit
