placements:
- every-key helper 0 0 contested killed -0.346779 3599.682608 [] {} None
- 'every-key main-worker 0 0 amd-r1 failed -0.346779 3599.682608 [0] {''rpc'': 31000, ''web-ui'': 31080} None'
- 'every-key main-worker 1 0 amd-r2 killed -0.346779 3599.682608 [0] {''rpc'': 31000, ''web-ui'': 31080} None'
- 'holder w 0 0 gang-0 failed -0.102861 3599.901966 [0, 1, 2, 3, 4] {''ui'': 31000} None'
- 'holder w 1 0 gang-1 failed -0.102861 3599.901966 [0, 1, 2, 3, 4] {''ui'': 31000} None'
- lost w 0 1 misc running -0.166934 None [] {} None
- pods pod 0 0 pods running -0.1461 None [0] {} team/live
- urgent w 0 0 contested running 0 None [0, 1, 2, 3, 4, 5, 6, 7] {} None
- victim w 0 0 contested preempted -0.062721 0 [0, 1, 2, 3, 4, 5] {} None
pending: [holder w 2, pod-gang pod 1, pods pod 1, victim w 1]
reservations: [gang gang-0 -0.071272 started, gang gang-1 -0.071272 started, victim contested 0 timed out]
