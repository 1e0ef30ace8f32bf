#include "calibration/fitting/least_squares.hpp"

#include <algorithm>
#include <cmath>
#include <unsupported/Eigen/LevenbergMarquardt>

#include "core/error.hpp"

namespace moesim {
namespace {

// The solver moves in an unbounded space, which the logistic function maps into the bounds. Its
// origin is the start, where the first step has a length of 1.
class BoundedProblem : public Eigen::DenseFunctor<double> {
 public:
  BoundedProblem(const Residuals& residuals, const std::vector<double>& start,
                 const std::vector<Range>& bounds, double step)
      : DenseFunctor(static_cast<int>(start.size()),
                     static_cast<int>(std::max(start.size(), residuals(start).size()))),
        residuals_(residuals),
        bounds_(bounds),
        step_(step) {
    for (std::size_t i = 0; i < start.size(); ++i) {
      const double share = (start[i] - bounds[i].min) / (bounds[i].max - bounds[i].min);
      const double inside = std::clamp(share, 1e-30, 1 - 1e-6);
      origin_.push_back(std::log(inside / (1 - inside)));
    }
  }

  std::vector<double> parameters(const InputType& point) const {
    std::vector<double> values(bounds_.size());
    for (std::size_t i = 0; i < values.size(); ++i) {
      const auto [min, max] = bounds_[i];
      values[i] = min + (max - min) / (1 + std::exp(-origin_[i] - point.data()[i]));
    }
    return values;
  }

  int operator()(const InputType& point, ValueType& errors) {
    if (point.size() != last_point_.size() || point != last_point_) {
      last_point_ = point;
      last_errors_ = residuals_(parameters(point));
      last_errors_.resize(values());
    }
    std::copy(last_errors_.begin(), last_errors_.end(), errors.data());
    return 0;
  }

  int df(const InputType& point, JacobianType& slopes) {
    ValueType here(values());
    ValueType there(values());
    (*this)(point, here);
    for (int i = 0; i < inputs(); ++i) {
      (*this)(point + step_ * InputType::Unit(inputs(), i), there);
      slopes.col(i) = (there - here) / step_;
    }
    return 0;
  }

 private:
  const Residuals& residuals_;
  const std::vector<Range>& bounds_;
  double step_;
  std::vector<double> origin_;
  InputType last_point_;
  std::vector<double> last_errors_;
};

}  // namespace

std::vector<double> least_squares(const Residuals& residuals, const std::vector<double>& start,
                                  const std::vector<Range>& bounds,
                                  const SolverSettings& settings) {
  ensure(!start.empty() && start.size() == bounds.size(), "each parameter needs its bounds");
  BoundedProblem problem(residuals, start, bounds, settings.step);
  Eigen::LevenbergMarquardt<BoundedProblem> solver(problem);
  solver.setMaxfev(settings.max_iterations);
  solver.setFtol(settings.tolerance);
  solver.setFactor(1);
  solver.setExternalScaling(true);
  solver.diag().setOnes(problem.inputs());
  Eigen::VectorXd point = Eigen::VectorXd::Zero(problem.inputs());
  solver.minimize(point);
  return problem.parameters(point);
}

double softened(double residual, double scale) {
  const double ratio = residual / scale;
  return residual * std::sqrt(2 / (1 + std::sqrt(1 + ratio * ratio)));
}

}  // namespace moesim
