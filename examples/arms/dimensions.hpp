// How the robot arm is built.
#pragma once

namespace arm {

inline constexpr int joint_count = 6;
/// The axis that each joint turns about: 0 for x, 1 for y and 2 for z. The link after it lies along z.
inline constexpr int axis_of[joint_count] = {2, 1, 1, 2, 1, 0};
inline constexpr double length_of[joint_count] = {0.3, 0.5, 0.4, 0.2, 0.15, 0.1};
/// Damping keeps a step short where the arm is stretched out.
inline constexpr double damping = 0.01;

}  // namespace arm
