// The members of a tensor that stands for an Eigen matrix: its rows and blocks keep their form, and `*=` is
// refused where Eigen would take a product.
#pragma once

#include <dyn/tensor/eigen_form.hpp>
#include <dyn/tensor/tensor.hpp>

namespace dyn::detail::eigen_forms {

/// The braces of a call of `index`, with a type that says which items are slices.
template <bool... IsSlice>
struct picks {
  picks(std::conditional_t<IsSlice, const slice&, sym_int>... each)  // NOLINT(google-explicit-constructor)
      : items{each...} {}
  index_item items[sizeof...(IsSlice)];
};

/// `Base` is a `tensor` or a `fixed_tensor`. Indexing ends the statement that `Statement` is the type of.
template <class Base, eigen_form Form, class Statement = Base>
class formed : public Base {
  using plain = tensor<typename Base::value_type>;
  template <bool... IsSlice>
  using part = tensor_in_form<typename Base::value_type, form_of_part(Form, IsSlice...)>;

 public:
  using Base::operator=;

  template <std::convertible_to<index_item> Item>
  part<!size_like<Item>> operator[](const Item& item) const {
    return index({index_item(item)}, {});
  }
  part<true> index(const picks<true>& rows,
                   std::source_location where = std::source_location::current()) const {
    return index(std::span(rows.items), where);
  }
  part<false> index(const picks<false>& row,
                    std::source_location where = std::source_location::current()) const {
    return index(std::span(row.items), where);
  }
  part<true, true> index(const picks<true, true>& block,
                         std::source_location where = std::source_location::current()) const {
    return index(std::span(block.items), where);
  }
  part<true, false> index(const picks<true, false>& column,
                          std::source_location where = std::source_location::current()) const {
    return index(std::span(column.items), where);
  }
  part<false, true> index(const picks<false, true>& row,
                          std::source_location where = std::source_location::current()) const {
    return index(std::span(row.items), where);
  }
  /// Any other braces. An `initializer_list` here would be preferred to the overloads above.
  template <std::size_t Count>
  plain index(const index_item (&items)[Count],
              std::source_location where = std::source_location::current()) const {
    return index(std::span(items), where);
  }
  plain index(std::span<const index_item> items,
              std::source_location where = std::source_location::current()) const {
    statement_kernel<Statement>::offer(*this);
    return plain::index(items, where);
  }

  template <operand_like X>
    requires(!matrix_product_in_eigen<formed, X>)
  plain& operator*=(X&& x) & {
    return plain::operator*=(std::forward<X>(x));
  }
  DYN_REFUSE_FOR(operand_like X, DYN_MATRIX_PRODUCT_ADVICE,
                 requires matrix_product_in_eigen<formed, X> void operator*=(X&&) &);

 protected:
  friend struct detail::access;
  formed() = default;
  explicit formed(Base whole) : Base(std::move(whole)) {}
};

}  // namespace dyn::detail::eigen_forms

namespace dyn::detail {

template <class Base, eigen_form Form, class Statement>
inline constexpr eigen_form form_of<eigen_forms::formed<Base, Form, Statement>> = Form;

/// `Base`, with the members above if it has a form.
template <class Base, eigen_form Form, class Statement = Base>
using with_form =
    std::conditional_t<Form == eigen_form::none, Base, eigen_forms::formed<Base, Form, Statement>>;

}  // namespace dyn::detail
