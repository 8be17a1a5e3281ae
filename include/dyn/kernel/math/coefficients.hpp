// The constants of the math functions, lowest power first, written by bench/fit_coefficients.py.
#pragma once

namespace dyn::detail::simd {

template <class T>
struct coefficients;

template <>
struct coefficients<float> {
  /// exp(r) = 1 + r P(r) for |r| <= ln(2) / 2.
  static constexpr float exp[] = {0.999999464f, 0.499991387f, 0.166681886f, 0.0418990590f, 0.00826125592f};
  /// exp(r) = 1 + r + r^2 P(r), a degree higher.
  static constexpr float exp_fine[] = {0.499999911f, 0.166665196f, 0.0416688435f, 0.00836881436f,
                                       0.00137937150f};
  /// log(1 + f) = f + f^2 P(f) for 1 + f within sqrt(2) of 1.
  static constexpr float log[] = {-0.499999911f, 0.333339512f, -0.250017911f, 0.199620664f,
                                  -0.165698230f, 0.149173737f, -0.143115520f, 0.0874110460f};
  /// atanh(s) = s + s^3 / 3 + s^5 P(s^2) for |s| <= 3 - sqrt(8).
  static constexpr float atanh_tail[] = {0.200000763f, 0.142735496f, 0.117096387f};
  /// sin(r) = r + r^3 P(r^2) for |r| <= pi / 2.
  static constexpr float sin[] = {-0.166666582f, 0.00833305530f, -0.000198089081f, 2.60424486e-06f};
  /// tanh(r) = r + r^3 P(r^2) for |r| <= ln(2) / 4.
  static constexpr float tanh[] = {-0.333312720f, 0.131106243f};
  /// 8 (1 - erfc(x)^(1/8)) = x + x P(x) for 0 <= x <= 4.
  static constexpr float erf[] = {0.128379151f,    0.557043433f,   0.0167075191f,    -0.0526973940f,
                                  -0.00151835370f, 0.00412320066f, -0.000718588999f, 3.94750277e-05f};
  /// Pi as a sum.
  static constexpr float pi[] = {3.14159250f, 1.50995788e-07f, 1.07806059e-14f};
  /// Pi as a sum whose leading terms have 12 bits.
  static constexpr float pi_short[] = {3.14062500f, 0.000967502594f, 1.50990672e-07f, 5.12668814e-12f};
  /// ln(2) as a sum whose first term times any exponent is exact.
  static constexpr float ln2[] = {0.693145752f, 1.42860677e-06f};
  /// 1 / 3 as a sum.
  static constexpr float third[] = {0.333333313f, 1.98682155e-08f};
};

template <>
struct coefficients<double> {
  /// exp(r) = 1 + r P(r) for |r| <= ln(2) / 2.
  static constexpr double exp[] = {1.0000000000000040,     0.49999999999996952,    0.16666666666576993,
                                   0.041666666668862387,   0.0083333333799348857,  0.0013888888389186819,
                                   0.00019841175983570768, 2.4802021662143085e-05, 2.7638222234803040e-06,
                                   2.7454758380101084e-07};
  /// exp(r) = 1 + r + r^2 P(r), a degree higher.
  static constexpr double exp_fine[] = {
      0.50000000000000078,    0.16666666666666283,    0.041666666666548849,   0.0083333333335693770,
      0.0013888888939546965,  0.00019841269357576919, 2.4801496755370344e-05, 2.7557710320480796e-06,
      2.7629091766909153e-07, 2.4963137149166731e-08};
  /// 2 atanh(s) = 2 s + s^3 P(s^2) for |s| <= 3 - sqrt(8).
  static constexpr double log[] = {0.66666666666587493, 0.40000000052137114, 0.28571417151139600,
                                   0.22223370227069275, 0.18123687658001192, 0.16819302497613203};
  /// atanh(s) = s + s^3 / 3 + s^5 P(s^2) for |s| <= 3 - sqrt(8).
  static constexpr double atanh_tail[] = {0.20000000000001125,  0.14285714285051168,  0.11111111259711769,
                                          0.090908922055210215, 0.076933776536347240, 0.066284323782662941,
                                          0.065979471571612297};
  /// sin(r) = r + r^3 P(r^2) for |r| <= pi / 2.
  static constexpr double sin[] = {-0.16666666666666663,    0.0083333333333331285,   -0.00019841269841191090,
                                   2.7557319208532374e-06,  -2.5052106665975197e-08, 1.6058930481870744e-10,
                                   -7.6427749191771075e-13, 2.7190911600596666e-15};
  /// tanh(r) = r + r^3 P(r^2) for |r| <= ln(2) / 4.
  static constexpr double tanh[] = {-0.33333333333332488, 0.13333333332784764,    -0.053968252783367698,
                                    0.021869370796754228, -0.0088573110857182238, 0.0034448625023295399};
  /// 8 (1 - erfc(x)^(1/8)) = x + x P(x) for 0 <= x <= 6.
  static constexpr double erf[] = {
      0.12837916709551248,     0.55704230082166895,     0.016720440614871442,    -0.052753905581725033,
      -0.0013885006423868596,  0.0039333266005898695,   -0.00051920277298171040, -0.00011500558552727314,
      8.2569483949081277e-05,  -2.5041364212115636e-05, -1.5891250487115172e-07, 4.1617132679251195e-06,
      -2.1460556016349451e-06, 5.3870932469046311e-07,  -1.0908099655217847e-08, -5.2236150105157374e-08,
      2.5560237694246714e-08,  -7.3929691879304610e-09, 1.5014986762192837e-09,  -2.2128370071235530e-10,
      2.3363428008460186e-11,  -1.6828056622482462e-12, 7.4227510037332467e-14,  -1.5140781295633920e-15};
  /// Pi as a sum.
  static constexpr double pi[] = {3.1415926535897931, 1.2246467991473530e-16, 2.1657133478438281e-32};
  /// Pi as a sum whose leading terms have 29 bits.
  static constexpr double pi_short[] = {3.1415926516056061, 1.9841871548575973e-09, 4.5034835412693156e-18,
                                        7.0431197303664004e-27};
  /// ln(2) as a sum whose first term times any exponent is exact.
  static constexpr double ln2[] = {0.69314718055966296, 2.8235290563031577e-13};
  /// 1 / 3 as a sum.
  static constexpr double third[] = {0.33333333333333331, 1.8503717077085941e-17};
};

}  // namespace dyn::detail::simd
