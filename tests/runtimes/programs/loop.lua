local a = 1
while os.clock() < 0.7 do for i = 1, 1e6 do a = (a + i * 7) % 1000003 end end
