// Hot spends its time in a function that is too large to be inlined without a
// profile. It imports nothing, so that building it with one is quick.
package main

func mix(x uint64) uint64 {
	for i := 0; i < 50; i++ {
		x = x*6364136223846793005 + x>>7 ^ x<<3 ^ x>>11 + x*x>>5 ^ x<<17
		x = x*2862933555777941757 + x>>9 ^ x<<5 ^ x>>13 + x*x>>3 ^ x<<19
		x = x*3202034522624059733 + x>>5 ^ x<<7 ^ x>>15 + x*x>>9 ^ x<<21
		x = x*3935559000370003845 + x>>3 ^ x<<9 ^ x>>17 + x*x>>7 ^ x<<23
	}
	return x
}

func cold(x uint64) uint64 {
	for i := 0; i < 50; i++ {
		x = x*6364136223846793005 + x>>7 ^ x<<3 ^ x>>11 + x*x>>5 ^ x<<17
		x = x*2862933555777941757 + x>>9 ^ x<<5 ^ x>>13 + x*x>>3 ^ x<<19
		x = x*3202034522624059733 + x>>5 ^ x<<7 ^ x>>15 + x*x>>9 ^ x<<21
		x = x*3935559000370003845 + x>>3 ^ x<<9 ^ x>>17 + x*x>>7 ^ x<<23
	}
	return x
}

func main() {
	x := cold(1)
	for i := 0; i < 1e8; i++ {
		x = mix(x)
	}
	println(x)
}
