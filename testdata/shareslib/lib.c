// A library for the native shares programs, with one function that -DNAME names.

unsigned long NAME(unsigned long x)
{
	for (int i = 0; i < 600000; i++)
		x = x * 6364136223846793005UL + 7;
	return x;
}
