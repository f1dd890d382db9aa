namespace shapes {

volatile int last;

template <typename T> struct Square {
	T side;
	__attribute__((always_inline)) T area() const {
		last = side;
		return side * side;
	}
	T doubled() const;
};

template <typename T> __attribute__((noipa)) T Square<T>::doubled() const {
	return area() + last;
}

} // namespace shapes

extern "C" int cxx_area(int side) {
	shapes::Square<int> square{side};
	return square.doubled() + square.area();
}
